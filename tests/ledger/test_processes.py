import json
import subprocess
import time

from nodeledger.ledger import chain
from tests.benchmarks import workload
from tests.support.events import lines, registered, write


def check_chain(export):
    previous = chain.START
    for sequence, line in enumerate(export.encode().splitlines(), 1):
        chain.check_link(line, sequence, previous)
        previous = chain.digest(line)
    return sequence


def test_kill_9_leaves_all_of_a_file_or_none(cli, tmp_path):
    cli.ok("ingest", write(tmp_path / "first.jsonl", [registered("before")]))
    events = [event + b"\n" for event in workload.events(50, 12_000)]
    # Through a pipe, so that the process is known to be inside its transaction when it dies.
    process = cli.start("ingest", "/dev/stdin", stdin=subprocess.PIPE)
    process.stdin.writelines(events)
    process.stdin.flush()
    process.kill()
    process.communicate()
    assert check_chain(cli.ok("export").out) == 1
    (tmp_path / "all.jsonl").write_bytes(b"".join(events))
    assert cli.json("ingest", tmp_path / "all.jsonl")["accepted"] == 12_000


def test_two_ingests_at_once_both_succeed_in_one_chain(cli, tmp_path):
    files = [
        write(tmp_path / f"{name}.jsonl", [registered(f"{name}{n}") for n in range(3000)])
        for name in "ab"
    ]
    processes = [cli.start("ingest", file, "-o", "json", stdout=subprocess.PIPE) for file in files]
    assert [json.loads(p.communicate()[0])["accepted"] for p in processes] == [3000, 3000]
    assert check_chain(cli.ok("export").out) == 6000


def test_a_stream_is_recorded_as_it_comes_and_holds_no_lock(cli):
    process = cli.start("ingest", "-", stdin=subprocess.PIPE)
    try:
        process.stdin.write(lines([registered("n1")]))
        process.stdin.flush()
        while not cli.json("nodes")["nodes"]:
            assert process.poll() is None
            time.sleep(0.05)
        cli.ok("drain", "n1")
    finally:
        process.communicate()
    assert process.returncode == 0
