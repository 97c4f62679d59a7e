"""One frame of the page: every tile, and the totals beside them, all at one position."""

from collections import Counter
from datetime import datetime
from enum import IntFlag

from msgspec import Struct

from nodeledger.errors import InputError
from nodeledger.hostlist import natural_key
from nodeledger.lifecycle.state import BUSY, DRAINING, IDLE, OFFLINE, RESERVED, Node
from nodeledger.projections.cores import count_cores
from nodeledger.projections.picture import Picture
from nodeledger.questions.base import Books, Question, position_of
from nodeledger.questions.selecting import Chosen, choose, explain_empty, resolve_where
from nodeledger.web import places, summary
from nodeledger.web.cursor import is_past, pictures_for
from nodeledger_events import CoreCounts, NodeState
from nodeledger_events.reports import Position

_STATE_DIGITS = {state: str(number) for number, state in enumerate(NodeState)}
_NOT_KNOWN = "-"
_NOBODY = Node("", since=datetime.fromisoformat("1970-01-01T00:00:00Z"))


class Flag(IntFlag):
    MATCHES = 1
    STANDBY = 2
    AMENDED = 4


class Tiles(Struct):
    """Columns in the layout's order.

    `state` has a character a tile: the index of its NodeState, or - for a node not known yet.
    `since` is in seconds from 1970, and `cause` is an index into `causes`: reason and actor.
    """

    state: str
    flags: list[int]
    since: list[int]
    cause: list[int]
    causes: list[tuple[str | None, str | None]]
    cores: dict[str, list[int]]


class SavedView(Struct):
    name: str
    ledgers: list[str]


class Frame(Struct, kw_only=True):
    """`nodes`, `cores` and `troubles` are of what matches the filter and the view.

    A filter or a grouping that cannot be used is left out, and `problems` says why, since the rest
    of the picture is still worth showing. `layout` is null if the asker has it already.
    `heads` is where a watch should start, and `ledgers` names all that the asker may read.
    """

    position: Position
    heads: Position
    ledgers: list[str]
    instant: datetime
    latest: datetime | None
    group: str
    digest: str
    layout: places.Layout | None
    tiles: Tiles
    nodes: dict[NodeState, int]
    cores: CoreCounts
    queues: list[summary.QueueBar]
    more_queues: int
    troubles: list[summary.Trouble]
    views: list[SavedView]
    silent: dict[str, datetime]
    problems: dict[str, str]
    notes: list[str]


class FrameQuestion(Question[Frame], frozen=True, kw_only=True):
    """`known` is the digest of the layout that the asker has."""

    where: str | None = None
    view: str | None = None
    group: str | None = None
    known: str | None = None

    def answer(self, books: Books) -> Frame:
        problems: dict[str, str] = {}
        with pictures_for(books, self) as pictures:
            if is_past(self):
                with books.pictures(Question[None](ledger=self.ledger)) as present:
                    group, plan = self.plan(pictures, present, problems)
            else:
                group, plan = self.plan(pictures, pictures, problems)
            chosen, notes = self.chosen(pictures, problems)
            queues = summary.queue_bars(pictures)
            return Frame(
                position=position_of(pictures),
                heads=books.position(self.ledger) if self.upto else position_of(pictures),
                ledgers=list(books.position(None)),
                instant=pictures[0].instant,
                latest=max((p.state.latest for p in pictures if p.state.nodes), default=None),
                group=group,
                digest=plan.digest,
                layout=None if plan.digest == self.known else plan.layout,
                tiles=_tiles(pictures, plan, chosen),
                nodes=dict(Counter(node.state for _, node, _ in chosen)),
                cores=count_cores((node, cores) for _, node, cores in chosen),
                queues=queues,
                more_queues=len(summary.queue_keys(pictures)) - len(queues),
                troubles=summary.troubles((picture.ledger, node) for picture, node, _ in chosen),
                views=_views(pictures),
                silent=summary.silent_sources(pictures),
                problems=problems,
                notes=notes,
            )

    def plan(
        self, shown: list[Picture], present: list[Picture], problems: dict[str, str]
    ) -> tuple[str, places.Plan]:
        try:
            group = places.group_name(self.group, shown, present)
        except InputError as error:
            problems["group"], group = str(error), places.NO_GROUPS
        return group, places.plan(shown, present, group)

    def chosen(
        self, pictures: list[Picture], problems: dict[str, str]
    ) -> tuple[list[Chosen], list[str]]:
        try:
            if (resolved := resolve_where(pictures, self.where)) or self.view:
                chosen = choose(pictures, resolved=resolved, view=self.view)
                return chosen, [] if chosen else explain_empty(pictures, resolved)
        except InputError as error:
            problems["filter"] = str(error)
        return [Chosen(p, n, n.all_cores) for p in pictures for n in p.state.nodes.values()], []


def _views(pictures: list[Picture]) -> list[SavedView]:
    views: dict[str, SavedView] = {}
    for picture in pictures:
        for key, view in picture.state.views.items():
            views.setdefault(key, SavedView(view.name, [])).ledgers.append(picture.ledger)
    return sorted(views.values(), key=lambda view: natural_key(view.name))


def _tiles(pictures: list[Picture], plan: places.Plan, chosen: list[Chosen]) -> Tiles:
    known = [picture.state.nodes for picture in pictures]
    nodes = [known[ledger].get(key, _NOBODY) for ledger, key in plan.keys]
    causes: dict[tuple[str | None, str | None], int] = {}
    cause = [causes.setdefault((node.reason, node.actor), len(causes)) for node in nodes]
    return Tiles(
        state="".join([_NOT_KNOWN if n is _NOBODY else _STATE_DIGITS[n.state] for n in nodes]),
        flags=_flags(nodes, chosen),
        since=[int(node.since.timestamp()) for node in nodes],
        cause=cause,
        causes=list(causes),
        cores={
            state.lower(): [node.masks[state].bit_count() for node in nodes]
            for state in (OFFLINE, IDLE, BUSY, DRAINING, RESERVED)
        },
    )


def _flags(nodes: list[Node], chosen: list[Chosen]) -> list[int]:
    matching = {id(node) for _, node, _ in chosen}
    matches, standby, amended = map(int, Flag)
    return [
        matches * (id(node) in matching) + standby * node.standby + amended * node.amended
        for node in nodes
    ]
