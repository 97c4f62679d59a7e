"""On seeded histories, each answer about a window is what `--at` gives minute by minute."""

import random
import shutil
from collections import Counter, defaultdict
from contextlib import closing
from datetime import timedelta
from itertools import groupby

import msgspec
import pytest

from nodeledger.common.cpulist import to_mask
from nodeledger.queries.diff import DiffQuestion
from nodeledger.queries.history import HistoryQuestion
from nodeledger.queries.nodes import CoresQuestion, NodesQuestion
from nodeledger.queries.usage import OutagesQuestion, UsageQuestion
from nodeledger.queries.verify import VerifyQuestion
from tests.queries.ledgers import MINUTES, NODES, Book, random_history
from tests.support.events import minute
from tests.support.soak import scaled

ALL_MINUTES = range(-5, MINUTES + 12)
WHOLE = (None, "idle_cores >= 0")  # The second has to look at single cores.
DOWN = ("LOST", "REBOOTED", "SHUTDOWN", "DECOMMISSIONED")


SEEDS = [*range(2), *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 2 + scaled(12)))]
grown = {}


@pytest.fixture(params=SEEDS)
def rng(request, dense, book, cli, tmp_path_factory):
    """The timeline is read as the ledger grows, so that it is made of many pieces."""
    if (seed := request.param) not in grown:
        events, grown[seed] = random_history(seed), tmp_path_factory.mktemp("grown")
        with closing(Book(grown[seed])) as growing:
            for first in range(0, len(events), 23):
                growing.record(*events[first : first + 23], refusals=True)
                growing.ask(UsageQuestion())
    shutil.copytree(grown[seed], cli.data)
    return random.Random(seed)


def window(rng):
    return sorted(rng.sample(ALL_MINUTES, 2))


def reports_at(book, time, **terms):
    return book.ask(NodesQuestion(at=minute(time), **terms)).nodes


def has_fault(report):
    return any(fault.gpu is None for fault in report.faults)


def is_out(report):
    aside = report.node_state == "NEW" or report.standby
    return not aside and (report.node_state in DOWN or has_fault(report))


def kind_of_offline(report, core):
    if report.node_state == "NEW" or report.standby:
        return "standby" if report.standby else "new"
    disabled = to_mask(report.disabled_cores) >> core & 1
    starts = [order.since for order in report.drain_orders]
    came_first = {
        "LOST": any(start < report.since for start in starts),
        "REBOOTED": any(start <= report.since for start in starts),
        "SHUTDOWN": True,
    }
    meant = came_first.get(report.node_state, bool(starts)) or disabled
    return "planned" if meant and not has_fault(report) else "unplanned"


def summed(book, minutes, by, **terms):
    sums = defaultdict(Counter)
    for time in minutes:
        reports = {report.node_id: report for report in reports_at(book, time, **terms)}
        cores = book.ask(CoresQuestion(at=minute(time), **terms)).cores
        sizes = Counter(core.node_id for core in cores)
        for core in cores:
            report = reports[core.node_id]
            known = {None: "all", "node": core.node_id, "node_state": report.node_state}
            row = sums[str((known | report.properties | core.properties).get(by)).lower()]
            share = 60 / sizes[core.node_id]
            row.update({core.state.lower(): 60, report.node_state: share})
            row.update({"out": share * is_out(report), "amended": share * report.amended})
            if core.state == "Offline":
                row[kind_of_offline(report, core.core)] += 60
    return {group: pytest.approx(dict(+row)) for group, row in sums.items()}


def amounts(row):
    named = {"out": row.outage_seconds, "amended": row.amended_seconds, "new": row.new_core_seconds}
    offline = msgspec.structs.asdict(row.offline_core_seconds)
    return dict(+Counter(row.node_seconds | row.core_seconds | offline | named))


def test_usage_is_the_sum_of_every_instant(book, rng):
    head = book.ledgers.position(None)["main"]
    for by, where, upto in [
        (None, None, None),
        ("cluster", None, None),
        ("socket", "node_state <> 'LOST'", None),
        ("node", "core_state = 'Offline' OR cluster = 'dahu'", None),
        ("node_state", None, str(rng.randrange(head // 2, head))),
    ]:
        start, end = (rng.randint(-5, 15), rng.randint(25, 50)) if by else (-5, 52)
        terms = {"where": where, "upto": upto}
        question = UsageQuestion(start=minute(start), end=minute(end), by=by, **terms)
        rows = {str(row.group).lower(): amounts(row) for row in book.ask(question).rows}
        expected = summed(book, range(start, end), by, **terms)
        assert {group: row for group, row in rows.items() if row} == expected, question


def test_outages_are_the_runs_of_instants_out_of_service(book, rng):
    out = {(r.node_id, time) for time in ALL_MINUTES for r in reports_at(book, time) if is_out(r)}
    expected = []
    for node in NODES:
        for is_run, run in groupby(ALL_MINUTES, lambda time: (node, time) in out):  # noqa: B023
            times = list(run)
            end = None if times[-1] == ALL_MINUTES[-1] else minute(times[-1] + 1)
            expected += [(node, minute(times[0]), end)] * is_run
    outages = book.ask(OutagesQuestion()).outages
    assert expected
    assert sorted((o.node_id, o.start, o.end) for o in outages if o.start != o.end) == expected


def test_a_window_lists_whole_outages_and_usage_counts_the_same(book, rng):
    horizon = minute(ALL_MINUTES.stop)
    every = book.ask(OutagesQuestion(at=horizon)).outages
    for _ in range(4):
        start, end = map(minute, window(rng))
        listed = book.ask(OutagesQuestion(start=start, end=end, at=horizon)).outages
        inside = [
            o for o in every if o.start < end and ((o.end or end) > start or o.start >= start)
        ]
        assert listed == inside
        assert book.ask(UsageQuestion(start=start, end=end)).rows[0].outages == len(listed)


def test_one_node_read_by_its_index_gives_its_row_of_all(book, rng):
    start, end = map(minute, window(rng))
    for row in book.ask(UsageQuestion(start=start, end=end, by="node")).rows:
        alone = UsageQuestion(start=start, end=end, by="node", node=row.group.partition(".")[0])
        assert book.ask(alone).rows == [row]


def minutes_vouched_by_polls(book):
    polls = book.ask(HistoryQuestion(change="poll")).decoded()
    heard = set()
    for record in polls:
        poll, first = record.data.changes[0], minutes_of(record.time)
        listed = set(NODES) - set(poll.absent) if poll.nodes is None else poll.nodes
        later = [minutes_of(each.time) for each in polls if each.time > record.time]
        past = first + int(poll.interval_seconds) * 2 // 60 if poll.interval_seconds else None
        past = min(later, default=first + 25 * 60) if past is None else past
        heard |= {(node, time) for node in listed for time in range(first, past)}
    return heard


def minutes_of(time):
    return (time - minute(0)) // timedelta(minutes=1)


def test_ratios_are_over_the_time_that_someone_vouches_for(book, rng):
    heard, (start, end) = minutes_vouched_by_polls(book), window(rng)
    rows = book.ask(UsageQuestion(start=minute(start), end=minute(end), by="node")).rows
    by_core = UsageQuestion(start=minute(start), end=minute(end), where="idle_cores >= 0")
    silent, cores = Counter(), defaultdict(Counter)
    for time in range(start, end):
        for r in reports_at(book, time):
            if r.last_seen and not r.amended and (r.node_id, time) not in heard:
                silent[r.node_id] += 60
            elif r.node_state != "NEW" and not r.standby:
                offline = to_mask(r.cores.offline).bit_count()
                cores[r.node_id].update(up=r.capability.vcores - offline, all=r.capability.vcores)
    assert {row.group: row.unobserved_seconds for row in rows if row.unobserved_seconds} == silent
    assert book.ask(by_core).rows[0].unobserved_seconds == silent.total()
    for row in rows:
        own = cores[row.group]
        if any(r.node_state == "RUNNING" for t in range(start) for r in mine(book, t, row.group)):
            assert row.availability == (pytest.approx(own["up"] / own["all"]) if own else None)


def mine(book, time, node):
    return [report for report in reports_at(book, time) if report.node_id == node]


def test_a_question_about_single_cores_agrees_with_the_stored_columns(book, rng):
    start, end = map(minute, window(rng))
    for by in None, "cluster", "reason", "fault", "node,node_state":
        stored = UsageQuestion(start=start, end=end, by=by)
        replayed = msgspec.structs.replace(stored, where="idle_cores >= 0")
        assert timed(book.ask(replayed)) == timed(book.ask(stored)), by
    outages = [OutagesQuestion(start=start, end=end, at=minute(60), where=w) for w in WHOLE]
    assert book.ask(outages[0]) == book.ask(outages[1])


def timed(usage):
    return {str(row.group).lower(): (amounts(row), row.availability) for row in usage.rows}


def test_upto_gives_what_a_ledger_of_only_those_records_does(book, rng, tmp_path):
    lines = list(book.export(None))
    book.ask(UsageQuestion())
    for upto in rng.sample(range(1, len(lines)), 2):
        with closing(Book(tmp_path / str(upto))) as shorter:
            shorter.store.restore("main", lambda: lines[:upto])  # noqa: B023
            for question in UsageQuestion(at=minute(60), by="node"), OutagesQuestion(at=minute(60)):
                earlier = msgspec.structs.replace(question, upto=str(upto))
                assert book.ask(earlier) == shorter.ask(question)


def test_diff_holds_the_reports_of_its_two_instants(book, rng):
    start, end = window(rng)
    before, after = ({r.node_id: r for r in reports_at(book, time)} for time in (start, end))
    diff = book.ask(DiffQuestion(start=minute(start), end=minute(end)))
    listed = {node.node_id: (node.before, node.after) for node in diff.nodes}
    for node in NODES:
        pair = before.get(node), after.get(node)
        old, new = (r and (r.node_state, r.capability, r.properties) for r in pair)
        assert listed.get(node, pair if old == new else None) == pair


def test_pages_of_history_join_up_to_the_export(book, rng):
    lines = list(book.export(None))
    for reverse in False, True:
        found, cursor = [], None
        while not found or cursor:
            page = book.ask(
                HistoryQuestion(limit=rng.randint(1, 40), reverse=reverse, cursor=cursor)
            )
            found, cursor = found + list(map(bytes, page.records)), page.next
        assert found == (lines[::-1] if reverse else lines)


def test_an_untouched_ledger_verifies(book, rng):
    assert book.ask(VerifyQuestion()).findings == []
    assert book.ask(VerifyQuestion(upto=str(rng.randrange(200)))).findings == []


def test_the_gpus_of_usage_are_those_of_every_instant(book, rng):
    start, end = window(rng)
    expected = Counter()
    for report in (r for time in range(start, end) for r in reports_at(book, time) if r.gpus):
        for state, listed in msgspec.structs.asdict(report.gpus).items():
            expected[state] += 60 * to_mask(listed).bit_count()
    for by, where in (None, None), ("user", WHOLE[1]), ("socket", None), ("job", None):
        rows = book.ask(
            UsageQuestion(start=minute(start), end=minute(end), by=by, where=where)
        ).rows
        assert sum((Counter(row.gpu_seconds) for row in rows), Counter()) == +expected, by


def test_a_user_has_all_that_their_jobs_held_at_every_instant(book, rng, request):
    start, end = rng.randint(-5, 15), rng.randint(25, 50)
    expected = Counter()
    for report in (r for time in range(start, end) for r in reports_at(book, time)):
        for held in (each for each in report.allocations if each.user):
            expected[held.user, report.node_id] += 60
    rows = book.ask(UsageQuestion(start=minute(start), end=minute(end), by="user,node")).rows
    used = {tuple(r.group): r.core_seconds["busy"] + r.core_seconds["draining"] for r in rows}
    assert {group: time for group, time in used.items() if group[0]} == expected
    # Among the soak's many histories, a few have no user at work.
    assert expected or request.node.get_closest_marker("soak")
