"""What the fuzzers have found, each reduced to the least input that shows it."""

import pytest

from tests.fuzz.targets.events import split


@pytest.mark.parametrize("start", [b"[\n", b"\n\n [ ", b"\xef\xbb\xbf["])
def test_an_array_whose_bracket_comes_down_a_pipe_alone_is_still_an_array(start):
    entries = split(start + b'{"id":"1"},\n{"id":"2"}\n]', size=2)
    assert [raw for _, raw in entries] == [b'{"id":"1"}', b'{"id":"2"}']
