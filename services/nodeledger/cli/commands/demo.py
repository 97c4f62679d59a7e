import shlex
from contextlib import closing
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from nodeledger.backend import Backend, LocalBackend
from nodeledger.cli.commands.nodes import print_nodes
from nodeledger.cli.commands.queue import print_queue
from nodeledger.demo import folder as demo_folder
from nodeledger.demo.story import DAYS, FAILED_RACK, plan_month
from nodeledger.questions.state import NodesQuestion, QueueQuestion
from nodeledger.sending import encode, send
from nodeledger.stores.folder import FolderStore

_OUT_OF_SERVICE = "UNHEALTHY,LOST,DECOMMISSIONING,DECOMMISSIONED"


def command(*, data: Path | None = None) -> None:
    """Record a generated month of a cluster, and show it now and during an incident.

    Parameters
    ----------
    data
        The demo's own folder, in your cache folder by default. It never uses your ledgers.
    """
    folder, now = data or user_cache_path("nodeledger") / "demo", datetime.now().astimezone()
    demo_folder.clear(folder)
    cluster, incident = plan_month(now)
    with closing(LocalBackend(FolderStore(folder))) as backend:
        receipt = send(backend, map(encode, cluster.run_until(now)), keep_going=True)
        nodes = len(cluster.hosts)
        print(f"Recorded {receipt.accepted:,} events: {DAYS} days of a cluster of {nodes} nodes.")
        _show(backend, "Now", None)
        _show(
            backend, f"At {incident:%Y-%m-%d %H:%M}, with no power in rack {FAILED_RACK}", incident
        )
    _suggest(folder, incident)


def _show(backend: Backend, title: str, at: datetime | None) -> None:
    print(f"\n{title}. The nodes that are out of service, and the capacity left:\n", flush=True)
    print_nodes(backend.ask(NodesQuestion(states=_OUT_OF_SERVICE, at=at)))
    print()
    print_queue(backend.ask(QueueQuestion(at=at)))


def _suggest(folder: Path, incident: datetime) -> None:
    at = f"'{incident:%Y-%m-%d %H:%M}'"
    print(
        f"""
Try next:

  export NODELEDGER_DATA={shlex.quote(str(folder.absolute()))}
  nodeledger node aster-45 --at {at}
  nodeledger history aster-88 --type drain_ordered
  nodeledger nodes --where 'gpu_count > 0 AND idle_cores >= 16'
  nodeledger drain 'cedar-[1-4]' --reason 'Driver update'
  nodeledger usage --by rack
  nodeledger verify
  nodeledger demo --serve"""
    )
