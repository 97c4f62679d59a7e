"""The values on Kafka's topics that are neither events, records nor reports."""

from msgspec import Struct

from .records import Result
from .reports import Position
from .values import CpuList


class InboxReceipt(Struct, gc=False):
    """What came of an event that left no record: a duplicate, a heartbeat, an unchanged node."""

    source: str
    id: str
    inbox_offset: int
    result: Result


class ViewMember(Struct, gc=False):
    """A node is in a saved view. A tombstone under the same key says that it has left.

    The key is `VIEW/NODE`, with any `%` in the view's name written `%25`, and any `/` `%2F`.
    """

    view: str
    node_id: str
    matching_cores: CpuList
    position: Position
