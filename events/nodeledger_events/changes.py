"""What a record says happened. A consumer can follow these with none of the recorder's rules."""

from typing import Literal

from msgspec import Struct, field

from .values import CoreState, CpuList, NodeState, PropertyValue, Resource, Time


class BaseChange(Struct, gc=False, kw_only=True, omit_defaults=True, tag_field="kind"):
    """A change is `inferred` when it was worked out from an observation."""

    inferred: bool = False


class NodeChange(BaseChange, tag="node"):
    """The node machine moved. Null stands for no such node."""

    before: NodeState | None = field(name="from")
    after: NodeState | None = field(name="to")


class CoresChange(BaseChange, tag="cores"):
    """The machines of some cores moved."""

    cores: CpuList
    before: CoreState = field(name="from")
    after: CoreState = field(name="to")


Attribute = Literal["cores", "memory_mb", "rack", "http_address", "lease_seconds", "standby"]


class AttributeChange(BaseChange, tag="attribute"):
    """One of the node's own fields changed. New cores start Offline."""

    name: Attribute
    before: str | bool | int | float | None = field(name="from")
    after: str | bool | int | float | None = field(name="to")


class PropertiesChange(BaseChange, tag="properties"):
    """Some properties changed. `from` has their old values; null in `to` removes one."""

    before: dict[str, PropertyValue] = field(name="from")
    after: dict[str, PropertyValue | None] = field(name="to")


class CorePropertiesChange(BaseChange, tag="core_properties"):
    """Each property named now has exactly these values, by cpu list. None at all removes it."""

    after: dict[str, dict[CpuList, PropertyValue]] = field(name="to")


class FaultChange(BaseChange, tag="fault"):
    """A fault opened, was given a new reason, or closed."""

    fault: str
    open: bool
    source: str
    reason: str | None = None


class DrainChange(BaseChange, tag="drain"):
    """One source's drain order was given, replaced or lifted."""

    source: str
    stands: bool
    since: Time | None = None
    reason: str | None = None
    actor: str | None = None
    deadline: Time | None = None


class AllocationChange(BaseChange, tag="allocation"):
    """An allocation started, was released, or was evicted with its node.

    Where a scheduler gave only a count, `vcores` has it and `cores` are stand-ins. Where it gave
    only the node's totals, there is no `job`, and one allocation stands for all `containers`.
    """

    status: Literal["started", "released", "evicted"]
    allocation: str
    job: str | None
    cores: CpuList
    memory_mb: int
    queue: str
    user: str | None
    source: str
    vcores: int | None = None
    containers: int = 1


class ReservationChange(BaseChange, tag="reservation"):
    """The job's reservation now holds exactly these cores. With none it has ended."""

    job: str
    cores: CpuList
    source: str
    until: Time | None = None


class DisabledChange(BaseChange, tag="disabled"):
    """Exactly these cores are now disabled by this source."""

    source: str
    cores: CpuList


class ObservationChange(BaseChange, tag="observation"):
    """What a source says of the node in its own words, and which properties are its own."""

    source: str
    native_state: str | None = None
    health_report: str | None = None
    properties: list[str] = []


class PollChange(BaseChange, tag="poll"):
    """A poll listed `nodes`, or else all of its source's nodes but `absent`.

    `missing` and `returned` name those that a complete listing lost or found again.
    """

    nodes: list[str] | None = None
    absent: list[str] = []
    missing: list[str] = []
    returned: list[str] = []
    interval_seconds: float | None = None


class AmendmentChange(BaseChange, tag="amendment"):
    """The node was really in this state from `from` up to, but not including, `to`."""

    start: Time = field(name="from")
    end: Time = field(name="to")
    node_state: NodeState
    corrects: int | None = None


class QueueChange(BaseChange, tag="queue"):
    """The queue now has exactly these settings. Its filter is resolved."""

    stopped: bool
    where: str | None
    min_allocation: Resource
    max_allocation: Resource
    max_priority: int


class ViewChange(BaseChange, tag="view"):
    """The view was defined, with its filter resolved, or dropped."""

    defined: bool
    where: str | None = None
    states: list[NodeState] = []


Change = (
    NodeChange
    | CoresChange
    | AttributeChange
    | PropertiesChange
    | CorePropertiesChange
    | FaultChange
    | DrainChange
    | AllocationChange
    | ReservationChange
    | DisabledChange
    | ObservationChange
    | PollChange
    | AmendmentChange
    | QueueChange
    | ViewChange
)
