"""Late news, by each way in and out."""

import asyncio
import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import httpx
import jsonschema
import msgspec
import pytest

from nodeledger import Client, Ledger, RefusedError
from nodeledger.client.sending import encode
from nodeledger.ledger.dispatching import Dispatcher
from nodeledger.ledger.folder import FolderStore
from nodeledger.ledger.group_commit import Post
from nodeledger.lifecycle import decide
from nodeledger_events import Record, WatchChange
from tests.support.cli import Cli
from tests.support.events import event, lines, minute, registered, write
from tests.support.histories import legal_history
from tests.support.needs import ROOT, shared_data
from tests.support.server import serving


def at(number):
    return minute(number).isoformat()


def ingest(cli, *events):
    return cli("ingest", "-", stdin=lines(events))


def outages(cli, *options):
    return [(o["from"][11:16], o["seconds"]) for o in cli.json("outages", *options)["outages"]]


@pytest.mark.parametrize("order", ["shuffled", "reversed"])
def test_a_year_of_real_faults_in_any_order(cli, tmp_path, order):
    events = shared_data("infinitehbd/events.jsonl").read_bytes().splitlines(keepends=True)[::-1]
    if order == "shuffled":
        random.Random(1).shuffle(events)
    (tmp_path / "events").write_bytes(b"".join(events))
    cli.ok("ingest", tmp_path / "events")
    found = cli.json("outages", "--at", "2025-03-13T23:30:54.720Z")["outages"]
    assert len(found) == 582
    assert round(sum(outage["seconds"] for outage in found) / 86400, 4) == 3231.3222
    assert cli.json("history", "--objections")["entries"] == []
    assert cli.json("verify")["ok"]


@pytest.mark.parametrize("seed", range(2))
def test_a_history_posted_in_any_order_gives_the_same_audit(cli, tmp_path, seed):
    rng = random.Random(seed)
    events = [one for [one] in legal_history(rng, 150)]
    events = [one | {"subject": one["subject"].lower()} for one in events]
    ordered = Cli(tmp_path / "ordered")
    ingest(ordered, *events)
    sent = rng.sample(events * 2, 300)
    for part in sent[:170], sent[170:]:
        with serving(cli.data) as server, Client(server.url) as client:
            for start in range(0, len(part), size := rng.randint(1, 20)):
                assert not client.record(part[start : start + size], keep_going=True).refused

    def without(value, *names):
        if isinstance(value, dict):
            return {key: without(item, *names) for key, item in value.items() if key not in names}
        return [without(item, *names) for item in value] if isinstance(value, list) else value

    for question in [["outages"], ["usage"], ["nodes"], ["diff", "--from", at(20), "--to", at(70)]]:
        for instant in at(77), at(151):
            answers = (each.json(*question, "--at", instant) for each in (cli, ordered))
            ours, theirs = (without(answer, "sequence", "position") for answer in answers)
            assert ours == theirs, question
    assert cli.json("status")["objections"] == 0


def test_a_person_gets_a_no_only_if_an_objection_stands_in_the_end(cli, tmp_path):
    job, lost = event("cores.allocated", "n1", 20, job="a", count=1), event("node.lost", "n1", 10)
    cli.ok("ingest", write(tmp_path / "early", [job, registered("n1", 0)]))
    other = event("cores.allocated", "n2", 20, job="a", count=1)
    raised = write(tmp_path / "raised", [registered("n2", 0), other, lost | {"subject": "n2"}])
    ran = cli("ingest", raised)
    assert (ran.status, "line 2: objection, illegal_transition" in ran.err) == (1, True)
    assert cli("emit", "node.resumed", "n1", "--time", at(5)).status == 1
    with Ledger(cli.data) as ledger, pytest.raises(RefusedError, match="no drain order"):
        ledger.emit("node.resumed", "n1", time=minute(5))
    assert cli.json("checkpoint")["sequence"] == 2
    assert cli("ingest", raised, "--keep-going").status == 1
    assert ingest(cli, lost | {"id": "again"}).status == 0  # The objection is to an earlier event.
    assert [e["sequence"] for e in cli.json("history", "--objections")["entries"]] == [1, 4]
    ingest(cli, registered("n1", 15))
    assert [e["sequence"] for e in cli.json("history", "--objections")["entries"]] == [4]


def test_a_stream_fails_only_by_the_objections_that_stand_at_its_end(cli):
    early = [event("node.updated", "n1", 1 + n / 1000, reason="x" * 2000) for n in range(3000)]
    ran = ingest(cli, *early, registered("n1", 0))
    assert (ran.status, "Later events cleared" in ran.err) == (0, True)


def test_a_post_that_meets_an_objection_is_accepted_unless_told_otherwise(cli):
    ingest(cli, registered("n1", 0))
    with serving(cli.data) as server:
        url, fact = f"{server.url}/v1/events", event("node.resumed", "n1", 5)
        assert httpx.post(f"{url}?keep_going=false", json=fact).status_code == 409
        answer = httpx.post(url, json=fact)
        assert answer.status_code == 200
        assert answer.json()["results"][0]["objection"]["code"] == "illegal_transition"
        assert httpx.post(url, json=event("node.resumed", "n1")).status_code == 409


@pytest.fixture
def late_fault(cli):
    """Returns a time at which the fault was not yet known."""
    ingest(cli, registered("n1", 0), event("node.updated", "n1", 200, rack="r1"))
    before = datetime.now(UTC)
    opened = event("node.fault_opened", "n1", 60, fault="ecc", reason="DIMM 3")
    ingest(cli, opened, event("node.fault_closed", "n1", 180, fault="ecc"))
    return before


def test_history_shows_a_late_event_at_its_own_time_with_its_effect_then(cli, late_fault):
    entries = cli.json("history", "n1")["entries"]
    assert [(e["sequence"], e["time"][11:16], e["node_state"]) for e in entries] == [
        (1, "00:00", "RUNNING"),
        (3, "01:00", "UNHEALTHY"),
        (4, "03:00", "RUNNING"),
        (2, "03:20", None),
    ]
    assert entries[1]["late_seconds"] > 86400
    window = cli.json("history", "--from", at(50), "--to", at(70), "--change", "fault")
    [record] = window["records"]
    assert (record["time"], record["data"]["backdated"]) == ("2026-03-01T03:20:00Z", True)
    with Ledger(cli.data) as ledger:
        pages = [ledger.history("n1", limit=3, reverse=True)]
        pages.append(ledger.history("n1", reverse=True, cursor=pages[0].next))
    assert [entry.sequence for page in pages for entry in page.entries] == [2, 4, 3, 1]


def test_what_was_believed_is_kept(cli, late_fault):
    assert outages(cli) == [("01:00", 7200)]
    assert outages(cli, "--known-at", late_fault.isoformat()) == outages(cli, "--upto", 2) == []
    assert cli.json("node", "n1", "--upto", 3)["node_state"] == "UNHEALTHY"
    with serving(cli.data) as server, Client(server.url) as client:
        assert client.nodes(upto=late_fault).position == {"main": 2}
        known = httpx.get(f"{server.url}/v1/nodes", params={"known_at": late_fault.isoformat()})
        assert known.json()["position"] == {"main": 2}


def test_retracting_takes_a_fact_out_and_keeps_both_records(cli, late_fault):
    assert "fault ecc opened" in cli.ok("retract", 3, "--reason", "The wrong node").err
    assert (outages(cli), outages(cli, "--upto", 4)) == ([], [("01:00", 7200)])
    assert "[retracted by record 5]" in " ".join(cli.ok("history", "n1").out.split())
    assert cli("retract", 5, "--reason", "No").status == 1
    assert "There is no record 99" in cli("retract", 99, "--reason", "No").err
    assert cli.json("verify")["ok"]


def test_a_watch_learns_that_the_past_moved(cli, late_fault):
    with Ledger(cli.data) as ledger, closing(ledger.watch(after=2)) as watch:
        changes = (message for message in watch if isinstance(message, WatchChange))
        assert [next(changes).revised_from for _ in range(2)] == [minute(60), minute(180)]


def test_resume_names_the_orders_that_still_stand(cli):
    ingest(cli, registered("n1"), event("node.drain_ordered", "n1", source="/sec", reason="CVE"))
    cli.ok("drain", "n1")
    assert "n1 still has the drain order of /sec: CVE" in cli.ok("resume", "n1").err
    assert cli("resume", "n1").status == 1
    cli.ok("resume", "n1", "--all")
    assert cli.json("node", "n1")["node_state"] == "RUNNING"


def test_verify_finds_changes_that_the_rules_do_not_give(cli, late_fault, tmp_path):
    forged = cli.ok("export").out.replace('"since":"2026-03-01T03:00', '"since":"2026-03-01T02:00')
    (tmp_path / "forged").write_text(forged)
    other = Cli(tmp_path / "other")
    other.ok("restore", tmp_path / "forged")
    assert "are not what its events give" in other("verify", "-o", "json").out


def test_facts_that_wait_for_a_node_have_a_limit(cli, monkeypatch):
    monkeypatch.setattr(decide, "MAX_WAITING_FOR_ONE", 2)
    monkeypatch.setattr(decide, "MAX_WAITING", 3)
    facts = [event("node.lost", node, 9 - n) for n, node in enumerate("aaabb")]
    assert ingest(cli, *facts).err.count("too many facts wait") == 2
    ingest(cli, registered("a", 20), event("node.lost", "c", 1))
    assert [e["subject"] for e in cli.json("history", "--objections")["entries"]] == ["b", "c"]


def test_a_late_fact_among_records_of_format_1(cli):
    cli.data.mkdir()
    path = shutil.copy(ROOT / "tests/compatibility/format-1/main.sqlite3", cli.data)

    def format_now():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    before = cli.json("nodes", "--at", at(30))
    assert format_now() == 1
    early = [event("node.updated", n["node_id"], 0.5, http_address="x") for n in before["nodes"]]
    ingest(cli, *early)
    assert format_now() == 2
    after = cli.json("nodes", "--at", at(30))
    told = ("node_id", "node_state", "cores", "allocations", "faults", "drain_orders")
    assert [[n[k] for k in told] for n in after["nodes"]] == [
        [n[k] for k in told] for n in before["nodes"]
    ]
    assert cli.json("nodes", "--at", at(30), "--upto", 44)["nodes"] == before["nodes"]
    assert cli.json("verify")["ok"]


def test_a_kind_of_change_from_a_later_release_is_kept(cli):
    ingest(cli, registered("n1", 0))
    record = json.loads(cli.ok("export").out)
    record["data"]["changes"].append({"kind": "coolant", "litres": 3})
    first, *_, last = msgspec.json.decode(json.dumps(record), type=Record).data.changes
    assert (first.after, last) == ("RUNNING", {"kind": "coolant", "litres": 3})
    schema = json.loads((ROOT / "events/schemas/record.json").read_text())
    jsonschema.validate(record, schema)
    record["data"]["changes"].append({"kind": "node"})
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(record, schema)


def test_a_flood_of_late_posts_gets_only_every_other_commit(cli):
    ingest(cli, registered("n1", 5000))

    def late(number):
        facts = (event("node.updated", "n1", number + n / 2000, source="/old") for n in range(1024))
        return Post([encode(fact) for fact in facts], "test")

    async def flood():
        with closing(FolderStore(cli.data)) as store:
            commits = Dispatcher(store, lambda: None)
            await commits.post("main", late(0), 0)
            posts = [*map(late, range(1, 5)), Post([encode(registered("n2"))], "test")]
            await asyncio.gather(*(commits.post("main", post, 0) for post in posts))
            await commits.close()
        return [post.receipt.results[0].sequence for post in posts]

    firsts = asyncio.run(flood())
    assert firsts[0] < firsts[-1] < firsts[1] < firsts[2] < firsts[3]


def test_history_tells_of_the_poll_that_ended_a_late_outage(cli):
    seen = event("node.observed", "n1", 0, source="slurm", node_state="RUNNING")
    ingest(cli, seen, event("source.polled", "slurm", 10), event("node.lost", "n1", 5))
    told = cli.json("history", "n1")["entries"][-1]["change"]
    assert told == "RUNNING -> LOST; then RUNNING at 2026-03-01T00:10:00Z, by record 2"


@pytest.mark.parametrize("ledgers", [("main", "lyon"), ("lyon",)])
def test_retract_does_not_guess_whose_record_is_meant(cli, ledgers):
    for name in ledgers:
        cli.ok("ingest", "-", "--ledger", name, stdin=lines([registered("n1", 0)]))
    ran = cli("retract", 1, "--reason", "The wrong node")
    assert ran.status == 2 and "--ledger: lyon" in ran.err
    cli.ok("retract", 1, "--reason", "The wrong node", "--ledger", "lyon")
    assert len(cli.json("nodes")["nodes"]) == len(ledgers) - 1


def test_a_record_that_format_1_would_misread_has_a_kind_that_it_does_not_know(cli):
    faults = [event("node.fault_opened", "n1", fault="ecc", source=source) for source in "ab"]
    ingest(cli, registered("n1"), *faults, event("node.lost", "n2", 1))
    records = map(json.loads, cli.ok("export").out.splitlines())
    kinds = [record["data"]["changes"][-1]["kind"] for record in records]
    assert kinds == ["attribute", "cores", "format", "waiting"]
