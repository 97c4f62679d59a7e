"""Deciding: from a state and an event to changes, or a refusal. It changes nothing itself."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct

import nodeledger_events as wire
from nodeledger.lifecycle import core_events, node_events, other_events
from nodeledger.lifecycle.checks import RefusalError, check_new_node_id, past
from nodeledger.lifecycle.description import describe
from nodeledger.lifecycle.draft import Draft
from nodeledger.lifecycle.observation import observed
from nodeledger.lifecycle.other_events import QueueEvent, Resolver, ViewEvent
from nodeledger.lifecycle.state import NEVER, Node, State
from nodeledger_events.records import About


class Decision(Struct, gc=False):
    """An accepted event. `time` is its record's."""

    subject: str
    time: datetime
    changes: list[wire.Change]
    about: About = "node"
    late: bool = False
    words: dict[str, datetime] | None = None


_NODE_EVENTS: dict[type, Callable[[Draft, Any], None]] = {
    wire.NodeDeclared: node_events.declared,
    wire.NodeRegistered: node_events.registered,
    wire.NodeUpdated: describe,
    wire.NodeFaultOpened: node_events.fault_opened,
    wire.NodeFaultClosed: node_events.fault_closed,
    wire.NodeDrainOrdered: node_events.drain_ordered,
    wire.NodeDecommissioned: node_events.decommissioned,
    wire.NodeResumed: node_events.resumed,
    wire.NodeLost: node_events.lost,
    wire.NodeRebooted: node_events.rebooted,
    wire.NodeShutDown: node_events.shut_down,
    wire.NodeRemoved: node_events.removed,
    wire.NodeObserved: observed,
    wire.CoresReserved: core_events.reserved,
    wire.CoresUnreserved: core_events.unreserved,
    wire.CoresAllocated: core_events.allocated,
    wire.CoresReleased: core_events.released,
    wire.CoresDisabled: core_events.disabled,
    wire.CoresEnabled: core_events.enabled,
}
_CREATING = (wire.NodeDeclared, wire.NodeRegistered, wire.NodeObserved)


def decide(
    state: State, event: wire.Event, arrived: datetime, head: int, resolve: Resolver
) -> Decision | wire.Refusal | None:
    """What comes of an event, after `head` records. None means accepted, with nothing to record."""
    try:
        said = None if event.time is None else past(event.time, arrived, "$.time")
        if type(event) in _NODE_EVENTS:
            return _decide_for_node(state, event, said, arrived)
        match event:
            case wire.NodeHeartbeat():
                _node_of(state, event)
                return None
            case wire.NodeAmended():
                subject, changes = other_events.decide_amendment(state, event, arrived, head)
                return Decision(subject, said or arrived, changes, "past")
            case wire.SourcePolled():
                subject, changes = other_events.decide_poll(state, event, said or arrived)
                return Decision(subject, said or arrived, changes, "source")
        assert isinstance(event, QueueEvent | ViewEvent)
        return _decide_for_setting(state, event, said, arrived, resolve)
    except RefusalError as error:
        return wire.Refusal(error.code, error.message)


def about(event: wire.Event) -> About:
    """What an event's subject is."""
    if isinstance(event, QueueEvent):
        return "queue"
    if isinstance(event, ViewEvent):
        return "view"
    return "source" if isinstance(event, wire.SourcePolled) else "node"


def _decide_for_node(
    state: State, event: wire.Event, said: datetime | None, arrived: datetime
) -> Decision | None:
    node = _node_of(state, event)
    time = max(said or arrived, node.clock)
    # An event with no time of its own speaks of now, so it is never late.
    draft = Draft(node, event.source, event.actor, time, said or time)
    _NODE_EVENTS[type(event)](draft, event.data)
    if not draft.changes and type(event) is wire.NodeObserved:
        return None
    return Decision(node.id, time, draft.changes, "node", draft.said < time, draft.words or None)


def _node_of(state: State, event: wire.Event) -> Node:
    key = event.subject.lower()
    if (node := state.nodes.get(key)) is not None:
        return node
    if isinstance(event, _CREATING):
        check_new_node_id(event.subject)
        return state.removed.get(key) or Node(event.subject, absent=True)
    gone = "was removed" if key in state.removed else "is not known"
    raise RefusalError(
        "unknown_node",
        f"The node {event.subject!r} {gone}. An event needs the whole id, and only declared, "
        "registered and observed are allowed for a new one.",
    )


def _decide_for_setting(
    state: State,
    event: QueueEvent | ViewEvent,
    said: datetime | None,
    arrived: datetime,
    resolve: Resolver,
) -> Decision:
    if isinstance(event, QueueEvent):
        subject, changes = other_events.decide_queue(state, event, resolve)
    else:
        subject, changes = other_events.decide_view(state, event, resolve)
    time = max(said or arrived, state.clocks.get(f"{about(event)}/{subject.lower()}", NEVER))
    return Decision(subject, time, changes, about(event), (said or time) < time)
