"""Filters, views, queues and requests, through the command line."""

import pytest

from tests.support.events import event, lines, minute, registered


@pytest.fixture
def cluster(cli):
    gpus = {"0-3": {"gpu": 1}, "4-7": {"gpu": 2}}
    events = [
        *(registered(f"a-{i}", 0, properties={"cluster": "a", "memnode": 8192}) for i in (1, 2, 3)),
        registered(
            "b-1", 0, properties={"cluster": "b", "tags": ["x", "=y"]}, core_properties=gpus
        ),
        event("cores.allocated", "b-1", 5, job="7", cores="0", memory_mb=1024),
    ]
    cli.ok("ingest", "-", stdin=lines(events))
    return cli


def hosts(cli, *options):
    return cli.ok("nodes", *options, "-o", "hostlist").out.strip()


def at(number):
    return "--at", minute(number).isoformat()


@pytest.mark.parametrize("change", [{"memory_mb": 65536}, {"properties": {"memory_size": 65536}}])
def test_a_filter_reads_the_properties_of_the_time(cluster, change):
    cluster.ok("ingest", "-", stdin=lines([event("node.updated", "a-2", 10, **change)]))
    assert hosts(cluster, "--where", "memnode>=64GB", *at(9)) == ""
    assert hosts(cluster, "--where", "memnode>=64GB", *at(10)) == "a-2"
    assert hosts(cluster, "--where", "a AND memnode=8GB", *at(9)) == "a-[1-3]"
    assert hosts(cluster, "--where", "a AND memnode=8GB") == "a-[1,3]"


def test_cores_and_columns(cluster):
    [report] = cluster.json("nodes", "--where", "gpu=2", "--columns", "Cluster,gpu,memnode")[
        "nodes"
    ]
    assert report["matching_cores"] == "4-7"
    assert report["columns"] == {"Cluster": "b", "gpu": 2, "memnode": 8192}
    counts = cluster.json("cores", "--where", "gpu=1")["counts"]
    assert (counts["busy"], counts["idle"], counts["total"]) == (1, 3, 4)


def test_a_mistake_is_bad_input_and_an_empty_result_is_explained(cluster):
    wrong = cluster("nodes", "--where", "clustr='a'")
    assert (wrong.status, wrong.out) == (2, "")
    assert "Did you mean cluster" in wrong.err
    assert "No node has cluster = 'aa'" in cluster.ok("nodes", "--where", "cluster='aa'").err


def test_a_view_follows_its_nodes_and_keeps_its_meaning(cluster):
    cluster.ok("views", "define", "Small", "--where", "a", "--states", "running")
    later = [
        event("node.lost", "a-1"),
        event("node.updated", "a-2", properties={"a": False}),
        event("node.updated", "b-1", properties={"cluster": "a"}),
    ]
    defined = cluster.json("views")["position"]["main"]
    cluster.ok("ingest", "-", stdin=lines(later))
    assert hosts(cluster, "--view", "small") == "a-[2-3],b-1"
    assert hosts(cluster, "--view", "small", "--upto", defined) == "a-[1-3]"
    assert cluster.json("views", "list")["views"] == [
        {"name": "Small", "ledger": "main", "where": "cluster = 'a'", "states": ["RUNNING"]}
        | {"nodes": 3, "cores": 24}
    ]
    assert "cluster = 'a'" in cluster.ok("views").out
    cluster.ok("views", "drop", "small")
    assert cluster("nodes", "--view", "small").status == 2
    assert hosts(cluster, "--view", "small", "--upto", defined) == "a-[1-3]"


def test_a_slip_with_a_view_records_nothing(cluster):
    before = cluster.json("views")
    assert cluster("views", "define", "v", "--where", "clustr=a").status == 2
    assert cluster("views", "define", "v", "--states", "RUNING").status == 2
    assert cluster("views", "drop", "v").status == 2
    assert cluster.json("views") == before


def test_a_view_may_come_before_its_nodes(cli):
    assert "`backquotes`" in cli("views", "define", "v", "--where", "room=1").err
    cli.ok("views", "define", "v", "--where", "`room`=1")
    cli.ok("ingest", "-", stdin=lines([registered("n", properties={"Room": "1"})]))
    assert hosts(cli, "--view", "v") == "n"


def test_a_queue_covers_the_nodes_of_its_filter(cluster):
    cluster.ok("ingest", "-", stdin=lines([event("queue.configured", "gpus", where="gpu")]))
    queue = cluster.json("queue", "gpus")
    assert (queue["num_nodes"], queue["used_node_capacity"], queue["capacity"]) == (1, 1024, 0.25)
    refused = cluster("ingest", "-", stdin=lines([event("queue.configured", "q", where="gpus")]))
    assert refused.status == 1
    assert "invalid_filter" in refused.err


def test_properties_lists_the_catalogue_and_what_is_present(cluster):
    listed = {report["name"]: report for report in cluster.json("properties")["properties"]}
    assert listed["memory_size"]["aliases"] == ["memnode"]
    assert (listed["ib40g"]["nodes"], listed["ib40g"]["deprecated"]) == (0, True)
    assert (listed["tags"]["type"], listed["tags"]["distinct_values"]) == ("list", 2)
    assert "a (3), b (1)" in cluster.ok("properties").out
    assert "memory_size,memnode,integer,MB,4,1" in cluster.ok("properties", "-o", "csv").out


def test_properties_counts_the_values_of_one(cluster):
    assert cluster.ok("properties", "core_state", "-o", "csv").out.split() == [
        "value,nodes,cores",
        "Busy,1,1",
        "Idle,4,31",
    ]
    assert "Busy" not in cluster.ok("properties", "core_state", *at(1), "-o", "csv").out
    assert "\n=y" not in cluster.ok("properties", "tags", "-o", "csv").out
    assert "memory_size, memnode" in cluster.ok("properties", "MEMNODE").out
    assert "Did you mean tags" in cluster("properties", "tag").err


def test_fit_now_and_before(cluster):
    answer = cluster.json("fit", "{a}/host=2/core=4+/gpu=1")
    assert (answer["fits"], answer["position"]) == (True, {"main": 5})
    assert answer["nodes"] == [
        {"node_id": "a-1", "cores": "0-3"},
        {"node_id": "a-2", "cores": "0-3"},
        {"node_id": "b-1", "cores": "4-7"},
    ]
    short = cluster("fit", "/gpu=2", "-o", "json")
    assert (short.status, short.json["fits"], short.json["nodes"]) == (1, False, [])
    assert short.json["shortfall"] == {"group": 1, "level": "gpu", "wanted": 2, "available": 1}
    assert cluster.ok("fit", "/gpu=2", *at(4)).out.split() == ["NODE", "CORES", "b-1", "0-7"]
    assert cluster.ok("fit", "/host=BEST", "--where", "a", "-o", "hostlist").out == "a-[1-3]\n"
    assert cluster("fit", "/hots=1").status == 2


def test_fit_needs_one_ledger(cluster):
    cluster.ok("ingest", "-", "--ledger", "other", stdin=lines([registered("c-1")]))
    assert "--ledger" in cluster("fit", "/host=1").err
    assert cluster.json("fit", "/host=1", "--ledger", "other")["nodes"][0]["node_id"] == "c-1"
    assert hosts(cluster, "--where", "ledger=other OR b") == "b-1,c-1"


def test_an_empty_ledger_fits_nothing(cli):
    ran = cli("fit", "/host=1")
    assert ran.status == 1
    assert "The ledger is empty" in ran.err
