import random

import pytest

from nodeledger.common.numbering import Numbering


@pytest.mark.parametrize("seed", range(20))
def test_the_numbers_come_back_in_order_however_the_reader_keeps_up(seed):
    chance, numbering, given, read = random.Random(seed), Numbering(), [], []
    reader, number = iter(numbering), -1
    for _ in range(200):
        number = chance.choice([number + 1] * 3 + [number, 0, 1 << 62, chance.randrange(50)])
        numbering.append(number)
        given.append(number)
        read += (next(reader) for _ in range(chance.randint(0, len(given) - len(read))))
    assert [*read, *reader] == list(numbering) == given
