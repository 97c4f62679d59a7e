"""What an amendment makes of a node, for as long as it lasts."""

from datetime import datetime

from nodeledger.lifecycle.draft import Draft
from nodeledger.lifecycle.state import (
    DECOMMISSIONED,
    DECOMMISSIONING,
    RUNNING,
    UNHEALTHY,
    Amendment,
    Drain,
    Fault,
    Node,
)

_SOURCE = "amendment"


def amended(node: Node, amendment: Amendment) -> Node:
    """A copy in the amended state, with its cores as that state would leave them."""
    node = node.copy()
    node.state, node.since, node.sequence = amendment.state, amendment.start, amendment.sequence
    node.reason, node.actor = amendment.reason, amendment.actor
    node.amended, node.standby = True, False
    _match_facts(node, amendment.start)
    draft = Draft(node, _SOURCE, None, amendment.start, amendment.start)
    draft.settle()
    return draft.node


def _match_facts(node: Node, since: datetime) -> None:
    """Outages are told from faults and orders, so those must agree with the amended state."""
    if node.state in (RUNNING, UNHEALTHY):
        node.drains = {}
    if node.state is RUNNING:
        node.faults = {}
    if node.state is UNHEALTHY and not node.faults:
        node.faults = {_SOURCE: Fault(since, node.reason, node.actor, _SOURCE)}
    if node.state in (DECOMMISSIONING, DECOMMISSIONED) and not node.drains:
        node.drains = {_SOURCE: Drain(since, node.reason, node.actor, None)}
