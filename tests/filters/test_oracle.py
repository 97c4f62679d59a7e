"""Seeded random filters against SQLite, which holds a row for each core as OAR does."""

import random
import sqlite3

import pytest

from nodeledger.filters.index import MAX_COLUMNS, Index, match_node
from nodeledger.filters.resolve import resolve
from tests.filters.nodes import node, state_of

NUMBERS = {"a": [0, 1, 2, 3, -4], "b": [1, 2, 2.5, 10], "slot": [0, 1, 2], "lane": [1, 5]}
TEXTS = {"tag": ["red", "Red", "green", "r_d", "50%", "it's", ""], "zone": ["x1", "X2", "red"]}
VALUES = NUMBERS | TEXTS
OF_CORES = ("slot", "lane", "zone")
PATTERNS = ["r%", "%D", "r_d", r"r\_d", "%e%n", "%", "_", "", r"%\%", "%e%e%", "%E%", "x_", "%'%"]


def random_node(rng, name):
    cores = rng.randint(1, 5)
    properties = {key: rng.choice(values) for key, values in VALUES.items() if rng.random() < 0.7}
    by_core = {
        key: {str(core): rng.choice(VALUES[key]) for core in range(cores) if rng.random() < 0.6}
        for key in OF_CORES
        if rng.random() < 0.6
    }
    busy = ",".join(str(core) for core in range(cores) if rng.random() < 0.3)
    return node(name, cores, busy=busy, by_core=by_core, **properties)


def database(state):
    db = sqlite3.connect(":memory:")
    texts = ", ".join(f"{name} TEXT COLLATE NOCASE" for name in (*TEXTS, "core_state"))
    db.execute(f"CREATE TABLE cores (node, number, {', '.join(NUMBERS)}, {texts})")
    for key, each in state.nodes.items():
        for core in range(each.cores):
            row = [
                each.core_properties.get(name, {}).get(str(core), each.properties.get(name))
                for name in VALUES
            ]
            word = next(str(word) for word, mask in each.masks.items() if mask >> core & 1)
            db.execute(
                f"INSERT INTO cores VALUES (?,?,?{',?' * len(row)})", [key, core, *row, word]
            )
    return db


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def number(rng, depth=0):
    roll = rng.random()
    if roll < 0.3 and depth < 3:
        sign = rng.choice(["{}", " {} "]).format(rng.choice("+--*"))
        text = f"{number(rng, depth + 1)}{sign}{number(rng, depth + 1)}"
        return rng.choice([text, f"({text})", f"-({text})", f"-{text}"]).replace("--", "- -")
    if roll < 0.55:
        return rng.choice(list(NUMBERS))
    return rng.choice(["0", "1", "2", "2.5", "3", "-4", "1e1", "(NULL)"])


def text(rng):
    if rng.random() < 0.2:
        return rng.choice(list(TEXTS))
    return rng.choice(["NULL", *map(quoted, TEXTS["tag"] + TEXTS["zone"])])


def one_test(rng):
    term = rng.choice([number, text])
    left = rng.choice(list(NUMBERS if term is number else TEXTS))
    if rng.random() < 0.2:
        left = term(rng) + "<nocase>" * (term is text)
    negated = rng.choice(["", "NOT "])
    return rng.choice(
        [
            f"{left} {rng.choice(['=', '==', '!=', '<>'])} {term(rng)}",
            f"{left} {rng.choice(['<', '<=', '>', '>='])} {term(rng)}",
            f"{left} {negated}IN ({', '.join(term(rng) for _ in range(rng.randint(1, 4)))})",
            f"{left} {negated}BETWEEN {term(rng)} AND {term(rng)}",
            f"{left} IS {negated}NULL",
            f"{rng.choice(list(TEXTS))} {negated}LIKE {quoted(rng.choice(PATTERNS))}<escape>",
            rng.choice(["core_state = 'idle'", "core_state != 'Idle'", "true", "false", "NULL"]),
        ]
    )


def condition(rng, depth=0):
    roll = rng.random()
    if depth > 3 or roll < 0.35:
        return one_test(rng)
    if roll < 0.5:
        return f"NOT {condition(rng, depth + 1)}"
    joined = rng.choice([" AND ", " OR "]).join(
        condition(rng, depth + 1) for _ in range(rng.randint(2, 3))
    )
    return rng.choice([joined, f"({joined})"])


def expected(db, where):
    """The marks in a filter are where SQLite must be told what always holds here."""
    masks = {}
    sql = where.replace("<escape>", r" ESCAPE '\'").replace("<nocase>", " COLLATE NOCASE")
    for key, core in db.execute(f"SELECT node, number FROM cores WHERE {sql}"):
        masks[key] = masks.get(key, 0) | 1 << core
    return masks


def check(seed, rounds):
    rng = random.Random(seed)
    everything = node("all", **{name: values[0] for name, values in VALUES.items()})
    state = state_of(everything, *(random_node(rng, f"n{i}") for i in range(15)))
    index = Index("main", state)
    answers = set()
    for _ in range(rounds):
        db = database(state)
        for _ in range(20):
            where = condition(rng)
            resolved = resolve(where.replace("<escape>", "").replace("<nocase>", ""), [state])
            masks = expected(db, where)
            assert index.match(resolved) == masks, where
            singly = {key: match_node("main", n, resolved) for key, n in state.nodes.items()}
            assert {key: mask for key, mask in singly.items() if mask} == masks, where
            assert resolve(resolved, []) == resolved, where
            answers.add(tuple(sorted(masks.items())))
        db.close()
        # Nodes change, come and go under the same index.
        for key in (f"n{rng.randrange(20)}" for _ in range(5)):
            if rng.random() < 0.3:
                state.nodes.pop(key, None)
            else:
                state.nodes[key] = random_node(rng, key)
            index.refresh(key)
    assert len(answers) > rounds * 5


@pytest.mark.parametrize("seed", range(6))
def test_random_filters_agree_with_sqlite(seed):
    check(seed, rounds=10)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 150))
def test_many_random_filters_agree_with_sqlite(seed):
    check(seed, rounds=30)


def test_a_change_reads_that_node_alone():
    class Counting(dict):
        read = []

        def get(self, key):
            self.read.append(key)
            return super().get(key)

    state = state_of(*(node(f"n{i}", cluster="a") for i in range(50)))
    state.nodes = Counting(state.nodes)
    index = Index("main", state)
    assert len(index.match("cluster = 'a'")) == 50
    Counting.read.clear()
    state.nodes["n7"] = node("n7", cluster="b")
    index.refresh("n7")
    assert index.match("cluster = 'b'") == {"n7": 15}
    assert set(Counting.read) == {"n7"}


def test_a_column_that_was_dropped_is_built_again():
    state = state_of(node("a", **{f"p{i}": i for i in range(MAX_COLUMNS + 5)}))
    index = Index("main", state)
    for i in [*range(MAX_COLUMNS + 5), 0]:
        assert index.match(f"`p{i}` = {i}") == {"a": 15}
