"""Selecting records by who, what and how it ended. Case never matters."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import get_args

import nodeledger_events as wire
from nodeledger.common.cpulist import to_mask
from nodeledger.common.errors import InputError, suggestion
from nodeledger.common.text import split_list
from nodeledger.filters.catalogue import canonical
from nodeledger.lifecycle.evolve import Stored
from nodeledger.queries.audit.sentences import event_field, type_and_source
from nodeledger_events.changes import CHANGE_KINDS
from nodeledger_events.decoding import EVENT_TYPES
from nodeledger_events.records import RefusalCode

Test = Callable[[Stored], bool]

_OUTCOMES = ("accepted", "refused", "late", "objected", *get_args(RefusalCode))
_ATTRIBUTES = {"cores": "core_count", "memory_mb": "memory_size"}


class Selection:
    """Every term must hold. Of a list of types, outcomes or changes, any one will do."""

    def __init__(self, pseudonym: str | None = None, /, **terms: str | None) -> None:
        given = {name: text for name, text in terms.items() if text is not None}
        tests = _TESTS | {"user": partial(_by_user, pseudonym)}
        self._tests = [tests[name](text) for name, text in given.items()]
        self._property = canonical(given.get("property", "").strip())
        self._needles = list(_needles(given, pseudonym))
        self.names_work = "job" in given or "user" in given
        self.reads_effects = self.names_work or "change" in given or "outcome" in given
        self.cores = _cores(given["core"]) if "core" in given else 0

    def holds(self, record: Stored) -> bool:
        return all(test(record) for test in self._tests)

    def may_hold(self, line: bytes) -> bool:
        """A look at the bytes, which spares decoding most of those that cannot match."""
        if not self._needles or b"\\u" in line or not line.isascii():
            return True
        lower = line.lower()
        return all(any(word in lower for word in words) for words in self._needles)

    def is_property(self, name: str) -> bool:
        return bool(self._property) and canonical(name) == self._property


def _needles(terms: dict[str, str], pseudonym: str | None) -> Iterator[list[bytes]]:
    """A record that matches holds one word of each of these lists."""
    for name in ("actor", "via", "source", "job", "user"):
        if words := re.findall(r"[a-z0-9_.-]+", terms.get(name, "").lower()):
            also = [pseudonym.lower().encode()] if pseudonym and name == "user" else []
            yield [max(words, key=len).encode(), *also]
    if "type" in terms:
        yield [full.encode() for full in _types(terms["type"])]
    if "change" in terms:
        yield [f'"{kind}"'.encode() for kind in _listed(terms["change"])]
    if "outcome" in terms and "accepted" not in _listed(terms["outcome"]):
        yield [b'"refusal"', b'"late"', b'"objection"']


def _listed(text: str) -> list[str]:
    return split_list(text.lower())


def _among(text: str, known: Collection[str], what: str) -> list[str]:
    for word in _listed(text) or [""]:
        if word not in known:
            advice = suggestion(word, known) or f" There are: {', '.join(known)}."
            raise InputError(f"{word[:80]!r} is not {what}.{advice}")
    return _listed(text)


def _is(wanted: str, *found: object) -> bool:
    return any(isinstance(text, str) and text.lower() == wanted.lower() for text in found)


def _by_actor(name: str) -> Test:
    def holds(record: Stored) -> bool:
        orders = (c.actor for c in record.data.changes if isinstance(c, wire.DrainChange))
        return _is(name, record.actor, *orders)

    return holds


def _by_job(job: str) -> Test:
    def holds(record: Stored) -> bool:
        named = (getattr(change, "job", None) for change in record.data.changes)
        reported = record.subject if record.data.about == "job" else None
        return _is(job, reported, *named) or _is(job, event_field(record, "job"))

    return holds


def _by_user(pseudonym: str | None, name: str) -> Test:
    def holds(record: Stored) -> bool:
        named = [getattr(change, "user", None) for change in record.data.changes]
        named.append(event_field(record, "user"))
        return _is(name, *named) or bool(pseudonym and _is(pseudonym, *named))

    return holds


def _by_type(text: str) -> Test:
    wanted = _types(text)
    return lambda record: type_and_source(record)[0] in wanted


def _types(text: str) -> set[str]:
    """A type is named in full, by its last word, or by its family, such as `cores`."""
    named: dict[str, set[str]] = {}
    for full in EVENT_TYPES:
        _, family, word = full.split(".")
        for name in (f"{family}.{word}", word, family):
            named.setdefault(name, set()).add(full)
    words = _among(text.lower().replace("nodeledger.", ""), named, "a type of event")
    return {full for word in words for full in named[word]}


def _by_outcome(text: str) -> Test:
    wanted = set(_among(text, _OUTCOMES, "an outcome or the code of a refusal"))

    def holds(record: Stored) -> bool:
        if refusal := record.data.refusal:
            return "refused" in wanted or refusal.code in wanted
        if (objection := record.data.objection) and wanted & {"objected", objection.code}:
            return True
        return "accepted" in wanted or (record.data.late and "late" in wanted)

    return holds


def _by_change(text: str) -> Test:
    kinds = tuple(CHANGE_KINDS[word] for word in _among(text, CHANGE_KINDS, "a kind of change"))
    return lambda record: any(isinstance(change, kinds) for change in record.data.changes)


def _cores(text: str) -> int:
    try:
        if mask := to_mask(text):
            return mask
    except ValueError as error:
        raise InputError(f"`core` is wrong: {error}.") from None
    raise InputError("`core` is empty. Give a number, or a cpu list such as 0-3,8.")


def _by_core(text: str) -> Test:
    cores = _cores(text)
    return lambda record: any(mask & cores for mask in _cores_touched(record))


def _cores_touched(record: Stored) -> Iterator[int]:
    for change in record.data.changes:
        if isinstance(change, wire.AmendmentChange):
            yield -1
        elif isinstance(change, wire.CorePropertiesChange):
            yield from (to_mask(cores) for values in change.after.values() for cores in values)
        else:
            yield to_mask(getattr(change, "cores", ""))
    try:
        yield to_mask(str(event_field(record, "cores"))) if _names_cores(record) else 0
    except ValueError:
        return


def _names_cores(record: Stored) -> bool:
    """In a node's own events, `cores` is a count."""
    return (type_and_source(record)[0] or "").startswith("nodeledger.cores.")


def _by_property(name: str) -> Test:
    wanted = canonical(_ATTRIBUTES.get(name.strip().lower(), name.strip()))
    return lambda record: wanted in map(canonical, _properties_changed(record))


def _properties_changed(record: Stored) -> Iterator[str]:
    for change in record.data.changes:
        if isinstance(change, wire.PropertiesChange | wire.CorePropertiesChange):
            yield from change.after
        elif isinstance(change, wire.AttributeChange):
            yield _ATTRIBUTES.get(change.name, change.name)


_TESTS: dict[str, Callable[[str], Test]] = {
    "actor": _by_actor,
    "via": lambda name: lambda record: _is(name, record.via),
    "source": lambda name: lambda record: _is(name, type_and_source(record)[1]),
    "type": _by_type,
    "job": _by_job,
    "core": _by_core,
    "property": _by_property,
    "outcome": _by_outcome,
    "change": _by_change,
}
