"""OAR's hierarchy requests, such as {cluster='gros'}/host=2/core=4+/host=1."""

import re
from typing import Literal, NamedTuple

from .catalogue import canonical
from .inventory import Inventory
from .parser import Mistake, parse
from .resolve import Resolver, check_size
from .syntax import render
from .values import property_advice

MAX_GROUPS = 32
MAX_DEPTH = 16

Count = int | Literal["ALL", "BEST", "BESTHALF"]

_FILTER = re.compile(r"""\s*\{((?:[^{}'"`]|'[^']*+'|"[^"]*+"|`[^`]*+`)*+)\}""")
_LEVEL = re.compile(r"\s*(/?)\s*([\w.:-]++)\s*=\s*([^\s/+,{}]*)\s*")
_WALLTIME = re.compile(r",\s*walltime\s*=\s*[0-9]+(?::[0-9]+){0,2}\s*", re.IGNORECASE)
_COUNT = re.compile(r"0*[1-9][0-9]{0,8}")
_WORDS: dict[str, Count] = {"ALL": "ALL", "BEST": "BEST", "BESTHALF": "BESTHALF"}
_NODE = {"nodes": "network_address", "node": "network_address"}
_EXAMPLE = "A request reads like {cluster='gros'}/host=2/core=4+/host=1,walltime=2:00."


class Level(NamedTuple):
    written: str
    name: str
    wanted: Count


class Group(NamedTuple):
    """`where` is resolved."""

    where: str | None
    levels: list[Level]


def parse_request(text: str, inventory: Inventory) -> list[Group]:
    check_size(text, "request")
    try:
        return _groups(text, inventory)
    except Mistake as mistake:
        mistake.code = "too_large" if mistake.code == "too_large" else "invalid_request"
        raise mistake.error(text, "request") from None


def _groups(text: str, inventory: Inventory) -> list[Group]:
    groups: list[Group] = []
    at = -1
    while not groups or text.startswith("+", at):
        if len(groups) == MAX_GROUPS:
            cause = f"This is past the limit of {MAX_GROUPS} groups"
            raise Mistake(at, cause, "Join groups that are alike into one.", "too_large")
        where, at = _filter(text, at + 1, inventory)
        levels, at = _levels(text, at, inventory)
        groups.append(Group(where, levels))
    # A walltime changes nothing in what is idle, but requests are pasted with one.
    if at < len(text) and not _WALLTIME.fullmatch(text, at):
        raise Mistake(at, "Only /level=N, +group or a last ,walltime=H:M:S can come here", _EXAMPLE)
    return groups


def _filter(text: str, at: int, inventory: Inventory) -> tuple[str | None, int]:
    match = _FILTER.match(text, at)
    if not match:
        if text[at:].lstrip().startswith("{"):
            raise Mistake(at, "This brace, or a quote inside it, is never closed", _EXAMPLE)
        return None, at
    try:
        return render(Resolver(inventory).condition(parse(match[1]))), match.end()
    except Mistake as mistake:
        mistake.at += match.start(1)
        raise


def _levels(text: str, at: int, inventory: Inventory) -> tuple[list[Level], int]:
    levels: list[Level] = []
    while (match := _LEVEL.match(text, at)) and (match[1] or not levels):
        if len(levels) == MAX_DEPTH:
            cause = f"This is past the limit of {MAX_DEPTH} levels"
            raise Mistake(at, cause, "Leave some out.", "too_large")
        levels.append(_level(match, inventory))
        at = match.end()
    if not levels:
        raise Mistake(at, "A level, such as /host=1, is missing", _EXAMPLE)
    return levels, at


def _level(match: re.Match[str], inventory: Inventory) -> Level:
    written, count = match[2].lower(), match[3].upper()
    name = written if inventory.knows(written) else _NODE.get(written, written)
    if not inventory.knows(name):
        advice = _EXAMPLE if name == "walltime" else property_advice(name, inventory.sent)
        raise Mistake(match.start(2), f"No property is named {match[2][:80]!r}", advice)
    if count not in _WORDS and not _COUNT.fullmatch(count):
        raise Mistake(
            match.start(3),
            "A level takes a count from 1, ALL, BEST or BESTHALF",
            "To choose by value, put a filter in braces first: {cluster='gros'}/host=1.",
        )
    return Level(written, canonical(name), _WORDS.get(count) or int(count.lstrip("0")))
