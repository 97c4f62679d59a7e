"""Rebuilding the state from the log, for now or for any past instant."""

from collections.abc import Iterable
from datetime import datetime

from nodeledger.ledger import indexes, snapshots
from nodeledger.ledger.log import Log
from nodeledger.lifecycle.evolve import evolve
from nodeledger.lifecycle.state import Node, State


def replay(log: Log, upto: int, at: datetime | None = None) -> State:
    """The first `upto` records, leaving out any with a time after `at`. No amendment applies."""
    state, sequence = snapshots.newest(log, upto, at)
    for record in log.records(sequence, upto, end=at):
        evolve(state, record)
    return state


def state_at(log: Log, upto: int, at: datetime | None) -> State:
    """What was true at an instant, as far as the first `upto` records tell, amendments included."""
    state = replay(log, upto, at)
    if at is None:
        return state
    # In sequence order, so the later amendment of a node wins.
    winners = {a.key: a for a in indexes.amendments_touching(log, at, at, upto) if at < a.end}
    if winners:
        # The machines are slow to import, and most reads never need them.
        from nodeledger.lifecycle.amendment import amended

        earliest = first_known(log, winners.keys() - state.nodes.keys(), upto)
        for key, amendment in winners.items():
            state.nodes[key] = amended(state.nodes.get(key) or earliest[key], amendment)
    return state


def first_known(log: Log, keys: Iterable[str], upto: int) -> dict[str, Node]:
    """Each node, out of service, with the first size and properties that the ledger learnt."""
    about = indexes.sequences_about(log, keys, upto) if keys else {}
    return {key: _first_known(log, key, sequences) for key, sequences in about.items()}


def _first_known(log: Log, key: str, sequences: list[int]) -> Node:
    state, known = State(), Node(key)
    for sequence in sequences:
        evolve(state, log.record(sequence))
        known = state.nodes.get(key, known)
        if known.cores:
            break
    return known.as_inventory()
