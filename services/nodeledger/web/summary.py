"""What stands beside the map: each queue's cores, the nodes that are out, and silent sources."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from nodeledger import hostlist
from nodeledger.lifecycle.state import NEVER, NEW, OFFLINE, RUNNING, SHUTDOWN, Node
from nodeledger.projections.capacity import queue_capacity
from nodeledger.projections.picture import Picture
from nodeledger_events import NodeState, QueueCapacity

_MAX_QUEUES = 50
_MAX_TROUBLES = 40
_MISSED_POLLS = 3


class QueueBar(Struct):
    """`offline` splits the Offline cores by their node's state, or `disabled`, or `standby`."""

    capacity: QueueCapacity
    offline: dict[str, int]


class Trouble(Struct):
    """Nodes that are out in the same state for the same reason. `since` is the latest's."""

    state: NodeState
    standby: bool
    reason: str | None
    since: datetime
    nodes: int
    hosts: str
    first: str
    ledger: str


def queue_keys(pictures: list[Picture]) -> list[str]:
    return list(dict.fromkeys(key for picture in pictures for key in picture.state.queues))


def queue_bars(pictures: list[Picture]) -> list[QueueBar]:
    keys = queue_keys(pictures)[:_MAX_QUEUES]
    return [QueueBar(queue_capacity(pictures, key), _offline(pictures, key)) for key in keys]


def _offline(pictures: list[Picture], queue: str) -> dict[str, int]:
    causes: Counter[str] = Counter()
    for picture in pictures:
        if queue in picture.state.queues:
            nodes = picture.state.nodes
            for key in picture.select(picture.state.queues[queue].where):
                if cores := nodes[key].masks[OFFLINE]:
                    causes[_cause(nodes[key])] += cores.bit_count()
    return dict(causes)


def _cause(node: Node) -> str:
    if node.state is RUNNING:
        return "disabled"
    return "standby" if is_asleep(node) else node.state.value


def is_asleep(node: Node) -> bool:
    return node.standby and node.state is SHUTDOWN


def troubles(nodes: Iterable[tuple[str, Node]]) -> list[Trouble]:
    """The latest first, and those that are no outage last."""
    alike: dict[tuple[str, NodeState, bool, str | None], list[Node]] = {}
    for ledger, node in nodes:
        if node.state is not RUNNING:
            alike.setdefault((ledger, node.state, is_asleep(node), node.reason), []).append(node)
    latest = {key: max(node.since for node in group) for key, group in alike.items()}
    keys = sorted(alike, key=lambda k: (not k[2] and k[1] is not NEW, latest[k]), reverse=True)
    return [_trouble(key[0], alike[key], latest[key]) for key in keys[:_MAX_TROUBLES]]


def _trouble(ledger: str, nodes: list[Node], since: datetime) -> Trouble:
    first, hosts = nodes[0], hostlist.fold(node.id for node in nodes)
    asleep = is_asleep(first)
    return Trouble(first.state, asleep, first.reason, since, len(nodes), hosts, first.id, ledger)


def silent_sources(pictures: list[Picture]) -> dict[str, datetime]:
    """The collectors that have missed several polls, and when each last polled."""
    return {
        name if len(pictures) == 1 else f"{name} in {picture.ledger}": source.polled
        for picture in pictures
        for name, source in picture.state.sources.items()
        if source.interval_seconds and source.polled > NEVER
        if (picture.instant - source.polled).total_seconds()
        > _MISSED_POLLS * source.interval_seconds
    }
