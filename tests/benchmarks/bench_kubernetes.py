"""Listing a cluster at Kubernetes' own limit, and then hearing of one pod.

A stand-in serves the pages, since a real API server of this size would take the machine.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec

from nodeledger.client.backend import LocalBackend
from nodeledger.connectors.collector import pass_on
from nodeledger.connectors.importer import ImportOptions
from nodeledger.connectors.kubernetes.cache import Cluster
from nodeledger.connectors.kubernetes.objects import NodeObject, PodObject
from nodeledger.ledger.folder import FolderStore
from tests.benchmarks.commands import command
from tests.benchmarks.harness import Row
from tests.support.kubernetes import DAY, container, node, of_a_daemon_set, pod, write_kubeconfig

NODES = 5000
PODS_A_NODE = 30
CHANGES = 200
# Most of a real pod is fields that we skip.
_BULK = {"managedFields": [{"fieldsV1": {f"f:field-{n}": {} for n in range(200)}}]}


def node_number(number):
    labels = {f"example.org/label-{n}": f"value-{number % 7}" for n in range(15)}
    return node(f"node-{number}", cpu="64", labels=labels)


def pod_number(number, nodes):
    slot, on = divmod(number, nodes)
    meta = _BULK | (of_a_daemon_set() if slot < 3 else {})
    asked = container(cpu=("100m", "500m", "2", "1500m")[slot % 4], memory="256Mi")
    started = f"{DAY}01:{slot % 60:02}:{on % 60:02}Z"
    return pod(f"service-{number}", f"node-{on}", asked, started=started, meta=meta)


@contextmanager
def api_server(nodes):
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query, is_pods = parse_qs(url.query), url.path.endswith("pods")
            if "watch" in query:
                self.send_error(503)
                return
            total, first = (
                nodes * (PODS_A_NODE if is_pods else 1),
                int(query.get("continue", [0])[0]),
            )
            numbers = range(first, min(total, first + int(query["limit"][0])))
            items = [pod_number(n, nodes) if is_pods else node_number(n) for n in numbers]
            meta = {"resourceVersion": "1", "continue": str(numbers.stop) * (numbers.stop < total)}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(msgspec.json.encode({"metadata": meta, "items": items}))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def first_listing(folder, nodes):
    with api_server(nodes) as url:
        config = write_kubeconfig(folder / "config", url)
        spent = command(folder, "collect", "kubernetes", "--once", "--kubeconfig", config)
    ours = [sys.executable, "-m", "nodeledger"]
    queue = json.loads(subprocess.check_output([*ours, "queue", "-o", "json", "--data", folder]))
    # Each pod but a DaemonSet's has a record of its start.
    assert queue["position"]["main"] > nodes * (PODS_A_NODE - 3)
    assert queue["num_containers"] == nodes * PODS_A_NODE
    return spent


def one_change(folder, nodes):
    """The median CPU seconds from a watch's event to its commit."""
    cluster, times = Cluster(), []
    for number in range(nodes):
        cluster.put(msgspec.convert(node_number(number), NodeObject), "")
    for number in range(nodes * PODS_A_NODE):
        cluster.put(msgspec.convert(pod_number(number, nodes), PodObject), "")
    cluster.told(cluster.nodes, datetime.now(UTC))
    ids, settings = {name: name for name in cluster.nodes}, ImportOptions(source="kubernetes")
    with closing(LocalBackend(FolderStore(folder), "main")) as backend:
        for number in range(CHANGES):
            now = datetime.now(UTC)
            new = pod(f"new-{number}", f"node-{number % nodes}", started=now.isoformat())
            began = time.process_time()
            cluster.put(msgspec.convert(new, PodObject), "", now)
            assert pass_on(backend, settings, ids, cluster.listing(cluster.changed), now)
            cluster.told(cluster.changed, now)
            times.append(time.process_time() - began)
    return sorted(times)[CHANGES // 2]


def run(scale):
    nodes, changes = max(500, round(NODES * scale)), []
    for count in nodes // 10, nodes:
        with tempfile.TemporaryDirectory() as scratch:
            cpu, megabytes, took = first_listing(Path(scratch), count)
            changes.append(one_change(Path(scratch), count))
    measure = f"The first listing of {nodes:,} nodes and {nodes * PODS_A_NODE:,} pods"
    yield Row(measure, f"{took:.0f} s ({cpu:.0f} s of CPU)", target="under 60 s", met=took < 60)
    yield Row("Its peak memory", f"{megabytes:,.0f} MB", target="under 1 GB", met=megabytes < 1024)
    small, large = changes
    yield Row(
        "One pod's change, beside a tenth of the cluster",
        f"{large * 1000:.1f} ms",
        f"{small * 1000:.1f} ms",
        large / small,
        "the same: at most 1.5",
        large / small <= 1.5,
    )
