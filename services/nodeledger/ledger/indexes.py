"""The derived indexes: events by id, records by subject, and amendments by interval.

Writing to an index with random keys is many times slower than appending. So a writer keeps the
newest entries in memory and writes them in sorted bulk, and a reader scans the records that
are not indexed yet.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from hashlib import blake2b
from itertools import accumulate, pairwise

import msgspec

from nodeledger.errors import DamageError
from nodeledger.ledger.log import Log
from nodeledger.lifecycle.evolve import Stored
from nodeledger.lifecycle.state import Amendment
from nodeledger_events import AmendmentChange

INDEX_VERSION = 1

TABLES = {
    "indexed": "(version INTEGER, upto INTEGER)",
    "ids": "(hash INTEGER, sequence INTEGER, PRIMARY KEY (hash, sequence)) WITHOUT ROWID",
    "subjects": "(key TEXT, first INTEGER, steps BLOB, PRIMARY KEY (key, first)) WITHOUT ROWID",
    "amendments": "(sequence INTEGER PRIMARY KEY, start REAL, end REAL, amendment BLOB)",
}
_FIND_IDS = "SELECT hash, sequence FROM ids WHERE hash IN (SELECT value FROM json_each(?))"


class Identity(msgspec.Struct, gc=False):
    """What makes an event the same one, for ever."""

    source: str
    id: str


_identity_decoder = msgspec.json.Decoder(Identity)


def id_hash(source: str, event_id: str) -> int:
    """64 bits, so ids may share one: what it finds is checked against the record."""
    digest = blake2b(f"{source}\0{event_id}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def identity_of(event: bytes | msgspec.Raw) -> Identity | None:
    try:
        identity = _identity_decoder.decode(event)
    except ValueError:
        return None
    return identity if identity.source and identity.id else None


def id_hash_of(record: Stored) -> int | None:
    """The hash under which a record is found. Only the first event with an id answers for it."""
    refusal, identity = record.data.refusal, identity_of(record.data.event)
    if identity is None or (refusal and refusal.code == "conflict"):
        return None
    return id_hash(identity.source, identity.id)


def amendment_of(record: Stored) -> Amendment | None:
    data = record.data
    if data.about != "past" or not isinstance(change := data.changes[0], AmendmentChange):
        return None
    key, cause = (record.subject or "").lower(), (data.reason, record.actor)
    return Amendment(key, int(record.sequence), change.start, change.end, change.node_state, *cause)


def indexed_upto(log: Log) -> int | None:
    """How many records the tables cover. None if they are missing or of another version."""
    if not all(map(log.database.has_table, TABLES)):
        return None
    upto = log.database.value("SELECT upto FROM indexed WHERE version = ?", INDEX_VERSION)
    return upto if isinstance(upto, int) and 0 <= upto <= log.head() else None


def reset(log: Log) -> None:
    """Make the tables afresh and empty, inside a transaction."""
    for name, columns in TABLES.items():
        log.database.query(f"DROP TABLE IF EXISTS {name}")
        log.database.query(f"CREATE TABLE {name} {columns}")
    log.database.query("INSERT INTO indexed VALUES (?, 0)", INDEX_VERSION)


class Indexer:
    """The writer's side: the entries of the records after `upto`, until they are flushed."""

    def __init__(self, log: Log, upto: int) -> None:
        self._log = log
        self.upto = upto
        self._ids: dict[int, tuple[int, ...]] = {}
        self._subjects: dict[str, list[int]] = {}
        self._amendments: list[Amendment] = []

    def add(self, sequence: int, record: Stored, event_hash: int | None) -> None:
        if event_hash is not None:
            self._ids[event_hash] = (*self._ids.get(event_hash, ()), sequence)
        if record.subject is not None:
            self._subjects.setdefault(record.subject.lower(), []).append(sequence)
        if record.data.about == "past" and (amendment := amendment_of(record)):
            self._amendments.append(amendment)

    def flushed_ids(self, hashes: Collection[int]) -> dict[int, tuple[int, ...]]:
        """The sequences in the table under any of these hashes. One query serves a batch."""
        found: dict[int, tuple[int, ...]] = {}
        listed = msgspec.json.encode(sorted(hashes)).decode()
        for event_hash, sequence in self._log.database.query(_FIND_IDS, listed):
            found[event_hash] = (*found.get(event_hash, ()), sequence)
        return found

    def recent_ids(self, event_hash: int) -> tuple[int, ...]:
        return self._ids.get(event_hash, ())

    def flush(self, upto: int) -> None:
        insert, encode = self._log.database.insert, msgspec.msgpack.encode
        ids, subjects = self._ids, self._subjects
        insert("INSERT INTO ids VALUES (?,?)", ((h, n) for h in sorted(ids) for n in ids[h]))
        insert("INSERT INTO subjects VALUES (?,?,?)", _subject_rows(subjects))
        insert(
            "INSERT INTO amendments VALUES (?,?,?,?)",
            (
                (a.sequence, a.start.timestamp(), a.end.timestamp(), encode(a))
                for a in self._amendments
            ),
        )
        self._log.database.query("UPDATE indexed SET upto = ?", upto)
        self.upto, self._ids, self._subjects, self._amendments = upto, {}, {}, []


def _subject_rows(subjects: dict[str, list[int]]) -> Iterator[tuple[str, int, bytes]]:
    for key in sorted(subjects):
        steps = [after - before for before, after in pairwise(subjects[key])]
        yield key, subjects[key][0], msgspec.msgpack.encode(steps)


def sequences_about(log: Log, subjects: Iterable[str], upto: int) -> dict[str, list[int]]:
    """For each subject, in lower case, the sequences of its records, refused ones included."""
    indexed = min(indexed_upto(log) or 0, upto)
    found = {key: _indexed_sequences(log, key, indexed) for key in map(str.lower, subjects)}
    for record in log.records(indexed, upto):
        if (key := (record.subject or "").lower()) in found:
            found[key].append(int(record.sequence))
    return found


def _indexed_sequences(log: Log, key: str, upto: int) -> list[int]:
    sql = "SELECT first, steps FROM subjects WHERE key = ? ORDER BY first"
    sequences: list[int] = []
    for first, steps in log.database.query(sql, key) if upto else ():
        try:
            sequences += accumulate(msgspec.msgpack.decode(steps, type=list[int]), initial=first)
        except (ValueError, TypeError):
            raise _damaged(log) from None
    return [sequence for sequence in sequences if sequence <= upto]


def amendments_touching(log: Log, start: datetime, end: datetime, upto: int) -> list[Amendment]:
    """Those with a point in common with [start, end], either end included, in sequence order."""
    indexed = min(indexed_upto(log) or 0, upto)
    sql = "SELECT amendment FROM amendments WHERE sequence <= ? AND start <= ? AND end >= ?"
    rows = log.database.query(sql, indexed, end.timestamp(), start.timestamp()) if indexed else []
    try:
        found = [msgspec.msgpack.decode(row[0], type=Amendment) for row in rows]
    except (ValueError, TypeError):
        raise _damaged(log) from None
    recent = filter(None, map(amendment_of, log.records(indexed, upto)))
    return [a for a in (*found, *recent) if a.start <= end and a.end >= start]


def _damaged(log: Log) -> DamageError:
    return DamageError(f"An index in {log.path} is damaged. Run `nodeledger rebuild`.")
