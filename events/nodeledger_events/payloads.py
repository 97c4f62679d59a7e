"""What each type of event carries in `data`."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, field

from .values import Amount, CpuList, Name, NodeState, PropertyValue, Resource, Seconds, Time

Properties = dict[Name, PropertyValue | None]
Lease = Annotated[float, Meta(gt=0, le=10**9)]
Count = Annotated[int, Meta(ge=1, le=2**31)]


class Data(
    Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """Any event may say why it happened."""

    reason: str | None = None


class Description(Data, frozen=True, kw_only=True):
    """What a node is, apart from its size. An absent field stays as it was; null removes it."""

    rack: Name | UnsetType | None = UNSET
    http_address: str | UnsetType | None = UNSET
    properties: Properties = {}
    core_properties: dict[CpuList, Properties] = {}


class Declaration(Description, frozen=True, kw_only=True):
    cores: Amount
    memory_mb: Amount


class Registration(Declaration, frozen=True, kw_only=True):
    lease_seconds: Lease | UnsetType | None = UNSET


class Update(Description, frozen=True, kw_only=True):
    cores: Amount | UnsetType = UNSET
    memory_mb: Amount | UnsetType = UNSET
    lease_seconds: Lease | UnsetType | None = UNSET


class FaultKey(Data, frozen=True, kw_only=True):
    fault: Name


class DrainOrder(Data, frozen=True, kw_only=True):
    timeout_seconds: Seconds | None = None


class Shutdown(Data, frozen=True, kw_only=True):
    standby: bool = False


class Job(Data, frozen=True, kw_only=True):
    job: Name


class CoreRequest(Job, frozen=True, kw_only=True):
    """Cores for a job: either the ones named, or the lowest-numbered `count` that are free."""

    cores: CpuList | None = None
    count: Count | None = None

    def __post_init__(self) -> None:
        if (self.cores is None) == (self.count is None):
            raise ValueError("Give either `cores` (a cpu list) or `count`")


class ReservationRequest(CoreRequest, frozen=True, kw_only=True):
    until: Time | None = None


class AllocationRequest(CoreRequest, frozen=True, kw_only=True):
    memory_mb: Amount = 0
    allocation: Name | None = None
    queue: Name = "default"
    user: Name | None = None


class Release(Job, frozen=True, kw_only=True):
    allocation: Name | None = None


class CoreSet(Data, frozen=True, kw_only=True):
    cores: CpuList


class ObservedDrain(Data, frozen=True, kw_only=True):
    """A drain order as the scheduler shows it."""

    actor: Name | None = None
    since: Time | None = None


class Observation(Description, frozen=True, kw_only=True):
    """A scheduler's view of a node. Work is given as `allocations`, or else as totals."""

    node_state: NodeState
    cores: Amount | UnsetType = UNSET
    memory_mb: Amount | UnsetType = UNSET
    native_state: str | None = None
    health_report: str | None = None
    drain: ObservedDrain | bool | None = None
    standby: bool = False
    disabled: CpuList = ""
    reserved: CpuList = ""
    allocations: list[AllocationRequest] | None = None
    used: Resource | None = None
    num_containers: Amount | None = None

    def __post_init__(self) -> None:
        totals = self.used is not None or self.num_containers is not None
        if self.allocations is not None and totals:
            raise ValueError("Give either `allocations`, or `used` and `num_containers`")


class Poll(Data, frozen=True, kw_only=True):
    """Which nodes one poll listed: `nodes`, or else all that its source ever saw but `absent`.

    In a `complete` listing, an absent node has gone missing. `interval_seconds` says when the
    next poll is due.
    """

    complete: bool = False
    nodes: list[Name] | None = None
    absent: list[Name] = []
    interval_seconds: Seconds | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None and self.absent:
            raise ValueError("Give either `nodes` or `absent`")


class Amendment(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """The truth about a node from `from` up to, but not including, `to`."""

    start: Time = field(name="from")
    end: Time = field(name="to")
    node_state: NodeState
    reason: str
    corrects: Annotated[int, Meta(ge=1, le=2**62)] | None = None

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError("`to` is before `from`")


class QueueSettings(Data, frozen=True, kw_only=True):
    where: str | None = None
    min_allocation: Resource | None = None
    max_allocation: Resource | None = None
    max_priority: Amount = 0


class ViewDefinition(Data, frozen=True, kw_only=True):
    where: str | None = None
    states: list[NodeState] = []
