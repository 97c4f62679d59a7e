"""The Python API."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from os import PathLike, fspath
from typing import Any, Self

from nodeledger.backend import Backend, LocalBackend, open_store
from nodeledger.config import find_place
from nodeledger.errors import RefusedError
from nodeledger.questions.state import CoresQuestion, NodeQuestion, NodesQuestion, QueueQuestion
from nodeledger.sending import encode, new_event, send
from nodeledger.stores.base import blocks
from nodeledger.times import instant
from nodeledger_events import CoreList, Event, NodeList, NodeReport, QueueCapacity, Receipt, Result

When = datetime | str | None
Upto = int | Mapping[str, int] | None
Names = str | Iterable[str] | None


class Session:
    """The reads and writes that `Ledger` and `Client` share.

    Every read takes `at`, an aware datetime or text such as "2 hours ago", and `upto`, a record's
    sequence or an answer's `position`.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def record(
        self,
        events: Iterable[Event | Mapping[str, Any] | bytes | str],
        *,
        keep_going: bool = False,
        dry_run: bool = False,
    ) -> Receipt:
        """Record CloudEvents. When this returns they are durable.

        If any is refused or late, none is written and RefusedError is raised, unless `keep_going`.
        """
        receipt = send(self._backend, map(encode, events), keep_going=keep_going, dry_run=dry_run)
        for number, result in enumerate(receipt.results, 1):
            if blocks(result) and not keep_going:
                raise _refused(f"Nothing was written, because of event {number}: ", result, receipt)
        return receipt

    def emit(
        self,
        type: str,
        subject: str,
        /,
        *,
        source: str = "/python",
        id: str | None = None,
        actor: str | None = None,
        time: When = None,
        **data: object,
    ) -> Result:
        """Record one event, such as `emit("node.lost", "n1", reason="No route")`.

        A refusal is recorded too, and raises RefusedError.
        """
        event = new_event(
            type, subject, data, source=source, actor=actor, time=instant(time), event_id=id
        )
        receipt = send(self._backend, [event], keep_going=True)
        if receipt.results[0].refusal:
            raise _refused("", receipt.results[0], receipt)
        return receipt.results[0]

    def nodes(
        self,
        *,
        states: Names = None,
        where: str | None = None,
        view: str | None = None,
        at: When = None,
        upto: Upto = None,
    ) -> NodeList:
        """Node reports, in natural order of id."""
        question = NodesQuestion(states=_joined(states), where=where, view=view, **_when(at, upto))
        return self._backend.ask(question)

    def node(self, node_id: str, *, at: When = None, upto: Upto = None) -> NodeReport:
        """One node's report, by its id or its short name."""
        return self._backend.ask(NodeQuestion(node=node_id, **_when(at, upto)))

    def cores(
        self,
        node_id: str | None = None,
        *,
        where: str | None = None,
        at: When = None,
        upto: Upto = None,
    ) -> CoreList:
        """Cores, with their states and jobs."""
        return self._backend.ask(CoresQuestion(node=node_id, where=where, **_when(at, upto)))

    def queue(self, name: str = "default", *, at: When = None, upto: Upto = None) -> QueueCapacity:
        """A queue's capacity."""
        return self._backend.ask(QueueQuestion(name=name, **_when(at, upto)))

    def export(self, *, upto: Upto = None) -> Iterator[bytes]:
        """The exact bytes of each record, without a newline."""
        return self._backend.export(_when(None, upto)["upto"])

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Ledger(Session):
    """The ledgers in a folder, or in Kafka with their replicas in that folder.

    What is not given is taken from the variables and the config files, as on the command line.
    With no `ledger` named, writes go to main and reads cover every ledger.
    """

    def __init__(
        self,
        data: str | PathLike[str] | None = None,
        *,
        ledger: str | None = None,
        kafka: str | None = None,
    ) -> None:
        folder = None if data is None else fspath(data)
        place = find_place({"data": folder, "kafka": kafka, "ledger": ledger})
        super().__init__(LocalBackend(open_store(place), place.ledger))


def _when(at: When, upto: Upto) -> dict[str, Any]:
    if isinstance(upto, Mapping):
        return {"at": instant(at), "upto": ",".join(f"{name}:{n}" for name, n in upto.items())}
    return {"at": instant(at), "upto": None if upto is None else str(upto)}


def _joined(names: Names) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


def _refused(start: str, result: Result, receipt: Receipt) -> RefusedError:
    if result.refusal is None:
        late = "It is late: older than the last word on its subject. Pass keep_going=True."
        return RefusedError(start + late, "late", receipt)
    return RefusedError(start + result.refusal.message, result.refusal.code, receipt)
