from tests.compatibility.offered import LISTED, offered


def test_all_that_was_offered_still_is():
    assert set(LISTED.read_text().splitlines()) - offered() == set()


def test_all_that_is_offered_is_listed():
    new = offered() - set(LISTED.read_text().splitlines())
    assert not new, "this is a promise to every later release; if it is meant, run `make generate`"
