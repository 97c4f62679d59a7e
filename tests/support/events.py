"""Short ways to write events in tests."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

START = datetime(2026, 3, 1, tzinfo=UTC)
_ids = count(1)


def minute(number):
    return START + timedelta(minutes=number)


def event(kind, subject, at=None, *, id=None, source="/test", actor=None, **data):
    """A CloudEvent as a dict. `at` is a time, or a number of minutes after START."""
    time = minute(at) if isinstance(at, int | float) else at
    fields = {
        "specversion": "1.0",
        "id": id or f"e{next(_ids)}",
        "source": source,
        "type": f"nodeledger.{kind}",
        "subject": subject,
        "time": time and time.isoformat(),
        "actor": actor,
        "data": data,
    }
    return {name: value for name, value in fields.items() if value is not None}


def registered(subject, at=None, **data):
    return event("node.registered", subject, at, **{"cores": 8, "memory_mb": 8192, **data})


def lines(events):
    return "".join(json.dumps(one) + "\n" for one in events).encode()


def write(path, events):
    path.write_bytes(lines(events))
    return path
