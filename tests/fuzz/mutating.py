"""Edits by the word and by the line, which get further into a parser than flipped bits do."""

import re

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[\w.:+-]+')
_PIECE = re.compile(rb"[0-9]+|[A-Za-z_]+|\S")
_MEMBER = re.compile(rb'"\w+"\s*:\s*("(?:[^"\\\n]|\\.)*"|[\w.+-]+|\[[^\[\]]*\]|\{[^{}]*\})')

_NUMBERS = (0, -1, 1, 13, 61, 8191, 8192, 99999, 2**31, 2**48, 2**63, 2**64, 10**30, -(2**63))
_WORDS = (
    *map(str, _NUMBERS),
    *("9" * 400, "9" * 5000, "0.5", "1e308", "1e999", "1e-320", "nan", "inf", "-0.0", "007"),
    *("", " ", "N/A", "None", "x" * 600, "0-8191", "7-3", "n[1-3]", "a.b:1", "%", "\\", "\0"),
    # Digits that int() refuses, digits that it takes, and letters whose case changes their length.
    *("\u00b2", "\u0663", "\u0130", "\u00df", "\u212a", "\u017f", "\u2028", "\x1c", "\U0001f4a5"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00"),
    *("9999-12-31T23:59:59", "1900-01-01T00:00:00Z", "8999-12-31T23:59:59Z"),
    *("2026-03-29T02:30:00", "2026-10-25T02:30:00", "2026-02-30", "2026-03-01T08:00:60Z"),
)
_AWKWARD = [word.encode() for word in _WORDS]
_VALUES = (b"null", b"true", b"[]", b"{}", b"[null]", b"[[]]", b'{"":{}}', b'["a",1]', b'"\\ud800"')


class Mutator:
    """Besides awkward words, it uses those of the samples, and so the format's own."""

    def __init__(self, samples):
        self._lines = [line for sample in samples for line in sample.splitlines(keepends=True)]
        self._tokens = sorted({token for sample in samples for token in _TOKEN.findall(sample)})
        self._members = sorted({m[0] for sample in samples for m in _MEMBER.finditer(sample)})

    def mutate(self, data, rng):
        edits = (self._token, self._token, self._piece, self._line, self._repeat)
        if self._members:
            edits += (self._value, self._value, self._value, self._member)
        for _ in range(rng.choice((1, 1, 2, 3))):
            data = rng.choice(edits)(data, rng)
        return data

    def _token(self, data, rng):
        word = rng.choice(rng.choice((_AWKWARD, self._tokens)))
        return _edit(data, rng, _TOKEN, lambda old: _quoted(word) if old[:1] == b'"' else word)

    def _piece(self, data, rng):
        return _edit(data, rng, _PIECE, lambda old: rng.choice(_AWKWARD))

    def _value(self, data, rng):
        word = rng.choice(_AWKWARD)
        value = rng.choice((rng.choice(_VALUES), _quoted(word), b"%d" % rng.choice(_NUMBERS)))
        return _edit(data, rng, _MEMBER, lambda old: old.partition(b":")[0] + b":" + value)

    def _member(self, data, rng):
        new = rng.choice(self._members)
        return _edit(data, rng, _MEMBER, lambda old: rng.choice((new, old + b"," + new)))

    def _line(self, data, rng):
        lines = data.splitlines(keepends=True)
        at, new = rng.randint(0, len(lines)), rng.choice(rng.choice((lines, [])) or self._lines)
        lines[at : at + rng.randint(0, 1)] = rng.choice(([], [new], [new]))
        return b"".join(lines)

    def _repeat(self, data, rng):
        """This finds deep recursion, and time that grows faster than the text."""
        at = rng.randint(0, len(data))
        part = data[at : at + rng.randint(1, 8)]
        return data[:at] + part * rng.choice((2, 3, 40, 150, 3000)) + data[at:]


def _edit(data, rng, pattern, replace):
    if not (found := list(pattern.finditer(data))):
        return data
    match = rng.choice(found)
    return data[: match.start()] + replace(match[0]) + data[match.end() :]


def _quoted(word):
    return b'"%b"' % word.strip(b'"')
