"""The newest word on each matter of a node, which a late event may not undo."""

from datetime import datetime

from nodeledger.lifecycle.state import NEVER

PRESENCE = "presence"  # up, down or removed
INVENTORY = "inventory"
RESUME = "resume"

# Fault keys may never repeat, and memory must not grow with history. So the oldest words are
# folded into one time, and an event older than that is stale on any matter that was forgotten.
MAX_WORDS = 256
_FORGOTTEN = "forgotten"


def fault(key: str) -> str:
    return f"fault/{key}"


def drain(source: str) -> str:
    return f"drain/{source}"


def newest(words: dict[str, datetime], matter: str) -> datetime:
    return words.get(matter) or words.get(_FORGOTTEN, NEVER)


def remember(words: dict[str, datetime], spoken: dict[str, datetime]) -> None:
    for matter, time in spoken.items():
        words[matter] = max(time, newest(words, matter))
    if len(words) > MAX_WORDS:
        oldest = sorted(words, key=words.__getitem__)[: MAX_WORDS // 2]
        forgotten = max([words.pop(matter) for matter in oldest])
        words[_FORGOTTEN] = max(forgotten, words.get(_FORGOTTEN, NEVER))
