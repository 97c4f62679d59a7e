"""What the audit commands share: a window's options, and ways to show time and amendments."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from cyclopts import Parameter

from nodeledger.cli.options import Upto, understood
from nodeledger.cli.output import note
from nodeledger_events.audit import AmendmentReport

_MAX_CITED = 5
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


@Parameter(name="*", group="Window")
@dataclass(frozen=True, kw_only=True)
class WindowOptions:
    start: Annotated[str | None, Parameter(name="--from")] = None
    "The start: 2026-03-01T08:00:00Z, 2026-03-01, 08:00 or '2 hours ago'."
    end: Annotated[str | None, Parameter(name="--to")] = None
    "The end, which is not in the window: March is --from 2026-03-01 --to 2026-04-01."
    at: str | None = None
    "Leave out all that happened after this instant."
    upto: Upto = None

    def fields(self) -> dict[str, Any]:
        return {
            "start": understood("--from", self.start),
            "end": understood("--to", self.end),
            "at": understood("--at", self.at),
            "upto": self.upto,
        }


ALL_TIME = WindowOptions()


def local_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(seconds: float | None) -> str | None:
    """The two largest units, such as 3d 4h."""
    if seconds is None:
        return None
    rest, parts = round(seconds), list[str]()
    for unit, length in _UNITS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count:,}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or ("<1s" if seconds else "0s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def note_amendments(amendments: list[AmendmentReport], position: dict[str, int]) -> None:
    """Says which amendments counted, and how to see the answer without them."""
    if not amendments:
        return
    several = len(position) > 1
    places = [f"{a.ledger}:{a.sequence}" if several else str(a.sequence) for a in amendments]
    more = ", ..." if len(places) > _MAX_CITED else ""
    before = {a.ledger: a.sequence - 1 for a in reversed(amendments)}
    upto = ",".join(f"{name}:{n}" if several else str(n) for name, n in sorted(before.items()))
    note(
        f"{counted(len(places), 'amendment')} counted (record {', '.join(places[:_MAX_CITED])}"
        f"{more}). `--upto {upto}` gives what was believed before."
    )
