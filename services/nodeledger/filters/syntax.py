"""The tree of a filter, and its text. `at` is an offset into the text that was parsed."""

from collections.abc import Iterator

from msgspec import Struct

from .catalogue import BUILT_IN, CATALOGUE, canonical
from .scalars import Scalar


class Tree(Struct, frozen=True):
    at: int


class Word(Tree, frozen=True):
    """Bare or in double quotes: a property or a value, until it is resolved."""

    text: str
    quoted: bool = False
    bracketed: bool = False


class Property(Tree, frozen=True):
    name: str


class Literal(Tree, frozen=True):
    value: Scalar


class Arithmetic(Tree, frozen=True):
    """A flat run of + - and *, with one operator fewer than operands."""

    operands: list[Tree]
    operators: list[str]
    bracketed: bool = False


class Comparison(Tree, frozen=True):
    """`operator` is one of = != < <= > >= LIKE and NOT LIKE."""

    left: Tree
    operator: str
    right: Tree


class In(Tree, frozen=True):
    left: Tree
    choices: list[Tree]
    negated: bool


class Between(Tree, frozen=True):
    left: Tree
    low: Tree
    high: Tree
    negated: bool


class IsNull(Tree, frozen=True):
    left: Tree
    negated: bool


class Not(Tree, frozen=True):
    operand: Tree


class Junction(Tree, frozen=True):
    """`operator` is AND or OR."""

    operator: str
    operands: list[Tree]


def children(tree: Tree) -> list[Tree]:
    match tree:
        case Arithmetic() | Junction():
            return tree.operands
        case Comparison():
            return [tree.left, tree.right]
        case In():
            return [tree.left, *tree.choices]
        case Between():
            return [tree.left, tree.low, tree.high]
        case IsNull():
            return [tree.left]
        case Not():
            return [tree.operand]
    return []


def walk(*trees: Tree) -> Iterator[Tree]:
    """The trees and all that they hold, in the order of the text."""
    pending = list(reversed(trees))
    while pending:
        tree = pending.pop()
        yield tree
        pending += reversed(children(tree))


def properties_in(*trees: Tree) -> tuple[str, ...]:
    """The canonical names, once each."""
    names = (canonical(tree.name) for tree in walk(*trees) if isinstance(tree, Property))
    return tuple(dict.fromkeys(names))


def quote(value: Scalar) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def render(tree: Tree) -> str:
    """The text of a resolved tree. It parses to the same tree whatever the nodes have."""
    match tree:
        case Junction():
            parts = []
            for operand in tree.operands:
                looser = isinstance(operand, Junction) and operand.operator == "OR"
                parts.append(f"({render(operand)})" if looser else render(operand))
            return f" {tree.operator} ".join(parts)
        case Not(operand=Junction()):
            return f"NOT ({render(tree.operand)})"
        case Not():
            return f"NOT {render(tree.operand)}"
        case Literal(value="YES" | "NO"):
            return "true" if tree.value == "YES" else "false"
    return _render_test(tree)


def _render_test(tree: Tree) -> str:
    match tree:
        case Comparison():
            return f"{_term(tree.left)} {tree.operator} {_right(tree.right)}"
        case In():
            choices = ", ".join(map(_right, tree.choices))
            return f"{_term(tree.left)} {'NOT ' * tree.negated}IN ({choices})"
        case Between():
            bounds = f"{_right(tree.low)} AND {_right(tree.high)}"
            return f"{_term(tree.left)} {'NOT ' * tree.negated}BETWEEN {bounds}"
        case IsNull():
            return f"{_term(tree.left)} IS {'NOT ' * tree.negated}NULL"
    return _term(tree)


def _backquoted(tree: Property) -> str:
    """Backquotes keep a word a property after the last node that had it has gone."""
    return "`" + tree.name.replace("`", "``") + "`"


def _right(tree: Tree) -> str:
    """Here even a word from the catalogue could be taken for a value, unless it is built in."""
    if isinstance(tree, Property) and canonical(tree.name) not in BUILT_IN:
        return _backquoted(tree)
    return _term(tree)


def _term(tree: Tree) -> str:
    match tree:
        case Literal():
            return quote(tree.value)
        case Property() if canonical(tree.name) in CATALOGUE:
            return tree.name
        case Property():
            return _backquoted(tree)
        case Arithmetic():
            parts = []
            for operator, operand in zip(["", *tree.operators], tree.operands, strict=True):
                nested = isinstance(operand, Arithmetic)
                parts += [operator, f"({_term(operand)})" if nested else _term(operand)]
            return " ".join(parts[1:])
    raise TypeError(f"{tree!r} is not resolved")
