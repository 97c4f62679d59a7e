"""A value means what was typed: versions, dates and patterns."""

import random
import re
import sys

import pytest

from nodeledger import InputError, Ledger
from nodeledger.filters import patterns, values
from nodeledger.queries import properties
from tests.filters.nodes import matches, node, state_of
from tests.support.events import registered

STATE = state_of(
    node("a", bios="2.10", os="2.10", price=2.5, image="5.14.0", until="2027-03-01", slot="07"),
    node("b", bios=2.1, os=2.1, price=10, image="5.4.0", until="2026-12-31T23:30:00-02:00"),
    node("c", bios="2.9", os="2.9", cpufreq="2.20", image="n/a", until="25/02/2025", fw=2.1),
    node("d", bios="N/A", until="unknown"),
)


@pytest.mark.parametrize(
    ("where", "hosts"),
    [
        *((f"{name} = {text}", "a") for name in ("bios", "os") for text in ("2.10", "'2.10'")),
        *((f"{name} = {text}", "b") for name in ("bios", "os") for text in ("2.1", "'2.1'")),
        ("os IN (2.10, 2.9)", "ac"),
        ("os != 2.10", "bc"),
        ("os = bios", "abc"),
        ("fw = 2.10", ""),
        ("bios > 2.9", "a"),
        ("bios < '2.10'", "bc"),
        ("bios BETWEEN 2.2 AND 2.10.1", "ac"),
        ("image > 5.9.0", "a"),
        ("image < '5.9'", "b"),
        ("price = 2.50", "a"),
        ("price > 2.49", "ab"),
        ("cpufreq = 2.2", "c"),
        ("cpufreq = '2.200'", "c"),
        ("slot = 7", "a"),
        ("until < 2027-03-01", "bc"),
        ("until > '2026-1-5'", "ab"),
        ("until >= '1 March 2027'", "a"),
        ("until = '1.3.2027'", "a"),
        ("until = 'March 1, 2027'", "a"),
        ("until <= '31/12/2026'", "bc"),
        ("until > '2027-01-01T01:00Z'", "ab"),
        ("until BETWEEN 2025 AND '2026-06'", "c"),
        ("NOT until < 2027-01-01", "a"),
        ("until = unknown", "d"),
    ],
)
def test_versions_and_dates(where, hosts):
    assert "".join(sorted(matches(STATE, where))) == hosts


@pytest.mark.parametrize("text", ["'03/04/2026'", "soon", "'2026-13-01'"])
def test_a_date_that_is_unclear_is_refused(text):
    with pytest.raises(InputError, match="until holds dates"):
        matches(STATE, f"until < {text}")


def test_a_name_with_digits_needs_no_date_parser(monkeypatch):
    monkeypatch.setitem(sys.modules, "dateparser", None)
    state = state_of(node("a", switch="sw12"), node("b", switch="r1-sw2"), node("c", switch="x"))
    assert sorted(matches(state, "switch IN ('sw12', 'r1-sw2', 'r9-sw9')")) == ["a", "b"]


def test_emit_keeps_what_was_typed(cli):
    typed = {"a": "2.10", "b": "12e3", "c": "007", "d": "1" * 25, "e": "2.1", "f": "64"}
    fields = (f"properties.{name}={text}" for name, text in typed.items())
    cli.ok("emit", "node.registered", "n1", "cores=1", "memory_mb=1", *fields)
    assert cli.json("node", "n1")["properties"] == typed | {"e": 2.1, "f": 64}


def test_patterns_on_long_values_agree_with_a_regular_expression():
    rng, found = random.Random(1), []
    for _ in range(150):
        text = "".join(rng.choices("aab", k=2500))
        pieces = ["".join(rng.choices("aab_", k=rng.randint(8, 26))) for _ in range(2)]
        first = re.search(pieces[0].replace("_", "."), text)
        expected = bool(first and re.search(pieces[1].replace("_", "."), text[first.end() :]))
        assert patterns.like(text, "%{}%{}%".format(*pieces)) is expected
        found.append(expected)
    assert 20 < sum(found) < 130


def test_properties_reads_only_the_nodes_that_have_each(cli, monkeypatch):
    read = []
    monkeypatch.setattr(properties, "values_of", lambda *a: read.append(a) or values.values_of(*a))
    with Ledger(cli.data) as ledger:
        ledger.record(registered(f"n{n}", properties={f"own{n}": n}) for n in range(200))
        assert {each.nodes for each in ledger.properties().properties if "own" in each.name} == {1}
    assert len(read) == 200 * (1 + len(values.COMPUTED))
