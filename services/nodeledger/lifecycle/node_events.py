"""Deciding the events of a node's own lifecycle: presence, faults and drain orders."""

from collections.abc import Iterable
from datetime import timedelta

from nodeledger.lifecycle import words
from nodeledger.lifecycle.checks import RefusalError
from nodeledger.lifecycle.description import describe, set_attribute
from nodeledger.lifecycle.draft import Draft
from nodeledger.lifecycle.state import Drain
from nodeledger_events import (
    Data,
    Declaration,
    DrainChange,
    DrainOrder,
    FaultChange,
    FaultKey,
    Registration,
    Shutdown,
)
from nodeledger_events.values import MAX_FAULTS

TIMER_SOURCE = "nodeledger"


def declared(draft: Draft, data: Declaration) -> None:
    if draft.node.absent:
        draft.refuse_if_outdated(words.PRESENCE, "its removal")
    draft.speak(words.INVENTORY)
    draft.fire("declared")
    describe(draft, data)


def registered(draft: Draft, data: Registration) -> None:
    # A node that exists is resized first, so that cores which it no longer has never open.
    if draft.node.absent:
        set_presence(draft, "registered")
        describe(draft, data)
    else:
        describe(draft, data)
        set_presence(draft, "registered")


def lost(draft: Draft, data: Data) -> None:
    set_presence(draft, "lost")


def rebooted(draft: Draft, data: Data) -> None:
    set_presence(draft, "rebooted")


def shut_down(draft: Draft, data: Shutdown) -> None:
    set_presence(draft, "shut_down", data.standby)


def removed(draft: Draft, data: Data) -> None:
    set_presence(draft, "removed")
    draft.refuse_if_outdated(words.INVENTORY, "the inventory")


def set_presence(draft: Draft, trigger: str, standby: bool = False) -> None:
    state, node = draft.target(trigger), draft.node
    if node.absent or state is not node.state or standby != node.standby:
        draft.refuse_if_outdated(words.PRESENCE, "whether it is up")
    draft.speak(words.PRESENCE)
    set_attribute(draft, "standby", standby)
    draft.enter(state)


def fault_opened(draft: Draft, data: FaultKey) -> None:
    open_fault(draft, data.fault, data.reason)


def fault_closed(draft: Draft, data: FaultKey) -> None:
    close_fault(draft, data.fault, data.reason)


def open_fault(draft: Draft, key: str, reason: str | None) -> None:
    node, matter = draft.node, words.fault(key)
    old = node.faults.get(key)
    draft.speak(matter)
    if old is None:
        draft.refuse_if_outdated(matter, f"the fault {key!r}")
        if len(node.faults) >= MAX_FAULTS:
            raise RefusalError(
                "too_large", f"{node.id} has the limit of {MAX_FAULTS:,} open faults. Close some."
            )
        draft.add(FaultChange(key, True, draft.source, reason))
    elif reason not in (None, old.reason) and not draft.is_outdated(matter):
        draft.add(FaultChange(key, True, draft.source, reason))
    draft.fire("fault_opened")


def close_fault(draft: Draft, key: str, reason: str | None) -> None:
    draft.speak(words.fault(key))
    if key in draft.node.faults:
        draft.refuse_if_outdated(words.fault(key), f"the fault {key!r}")
        draft.add(FaultChange(key, False, draft.source, reason))
    draft.fire("fault_closed")


def drain_ordered(draft: Draft, data: DrainOrder) -> None:
    timeout, old = data.timeout_seconds, draft.node.drains.get(draft.source)
    deadline = None if timeout is None else draft.time + timedelta(seconds=timeout)
    give_order(draft, Drain(old.since if old else draft.time, data.reason, draft.actor, deadline))
    draft.fire("drain_ordered")
    draft.fire("drained")


def decommissioned(draft: Draft, data: Data) -> None:
    node = draft.node
    old = node.drains.get(draft.source) or Drain(draft.time, None, None, None)
    # A deadline ends the order that set it, and is no order of its own.
    if not (draft.source == TIMER_SOURCE and node.drains):
        order = Drain(old.since, data.reason or old.reason, draft.actor or old.actor, None)
        give_order(draft, order)
    draft.fire("decommissioned")


def give_order(draft: Draft, order: Drain) -> None:
    matter = words.drain(draft.source)
    draft.speak(matter)
    if order != draft.node.drains.get(draft.source):
        draft.refuse_if_outdated(words.RESUME, "the drain order")
        draft.refuse_if_outdated(matter, "the drain order")
        draft.add(
            DrainChange(draft.source, True, order.since, order.reason, order.actor, order.deadline)
        )


def resumed(draft: Draft, data: Data) -> None:
    lift_orders(draft, draft.node.drains)
    draft.speak(words.RESUME)


def lift_orders(draft: Draft, sources: Iterable[str]) -> None:
    """Lift these sources' orders. The node resumes only if no other order stands."""
    state, lifted = draft.target("resumed"), list(sources)
    for source in lifted:
        draft.refuse_if_outdated(words.drain(source), "the drain order")
        draft.add(DrainChange(source, False))
    if not draft.node.drains:
        draft.enter(state)
