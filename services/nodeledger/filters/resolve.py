"""Settles what each word of a filter means, once, against the nodes of the moment."""

import re
from collections.abc import Iterable

from msgspec import structs

from nodeledger.common.errors import InputError, suggestion
from nodeledger.common.names import short_name
from nodeledger.common.times import readings_of
from nodeledger.lifecycle.state import State
from nodeledger_events import NodeState
from nodeledger_events.choosing import PropertyType
from nodeledger_events.values import MAX_FILTER_BYTES

from . import patterns, scalars
from .catalogue import FLAGS, OAR_STATES, canonical, is_amount, is_version, kind_of, unit_of
from .inventory import Inventory
from .parser import Mistake, parse
from .syntax import (
    Arithmetic,
    Between,
    Comparison,
    In,
    IsNull,
    Junction,
    Literal,
    Not,
    Property,
    Tree,
    Word,
    children,
    properties_in,
    quote,
    render,
    walk,
)
from .values import property_advice

_NUMERIC = (PropertyType.INTEGER, PropertyType.FLOAT)


def resolve(where: str, states: Iterable[State]) -> str:
    """The filter as text whose meaning no later change of the nodes can alter."""
    check_size(where)
    try:
        return render(Resolver(Inventory(("", state) for state in states)).condition(parse(where)))
    except Mistake as mistake:
        raise mistake.error(where) from None


def check_size(text: str, what: str = "filter") -> None:
    if len(text) > MAX_FILTER_BYTES or len(text.encode(errors="replace")) > MAX_FILTER_BYTES:
        raise InputError(
            f"The {what} is past the limit of {MAX_FILTER_BYTES // 1024} KiB. "
            "Use IN or LIKE for a long list, or give those nodes a property.",
            "too_large",
        )
    if not text.strip():
        raise InputError(f"The {what} is empty. Write one, or leave it out.", "invalid_filter")


class Resolver:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def condition(self, tree: Tree) -> Tree:
        match tree:
            case Junction():
                operands = []
                for operand in tree.operands:  # a loop takes less stack than a comprehension
                    operands.append(self.condition(operand))
                return Junction(tree.at, tree.operator, operands)
            case Not():
                operand = self.condition(tree.operand)
                return operand.operand if isinstance(operand, Not) else Not(tree.at, operand)
            case Comparison() | In() | Between() | IsNull():
                return _as_meant(self._test(tree))
            case Word():
                return self._word_alone(tree)
            case Property():
                return _is(tree.at, FLAGS.get(canonical(tree.name), tree.name), "YES")
            case Literal(value=None):
                return tree
            case Literal(value=str(text)):
                return self._word_alone(Word(tree.at, text))
        raise Mistake(tree.at, "This is a value, not a condition", "Compare it with =, < or >.")

    def _word_alone(self, word: Word) -> Tree:
        """A boolean, a boolean property, a cluster or a host."""
        text, inventory = word.text, self._inventory
        if (truth := scalars.boolean(text)) is not None:
            return Literal(word.at, "YES" if truth else "NO")
        flag = FLAGS.get(canonical(text), text.lower())
        is_flag = inventory.knows(flag) and (
            kind_of(flag) is PropertyType.BOOLEAN
            or any(scalars.boolean(value) is not None for value in inventory.counts(flag))
        )
        if is_flag and inventory.is_present(flag):
            return _is(word.at, flag, "YES")
        for name in ("cluster", "host"):
            if inventory.has_value(name, text):
                return _is(word.at, name, text)
        if is_flag:
            return _is(word.at, flag, "YES")
        cause = f"{text[:80]!r} is not a boolean property, a cluster or a host"
        raise Mistake(word.at, cause, self._advice_alone(text))

    def _advice_alone(self, text: str) -> str:
        inventory = self._inventory
        if inventory.knows(text):
            return f"Compare it with a value, or write {text} IS NOT NULL."
        size = text.lower().removeprefix("gpu-")
        if scalars.in_unit(size, "MB") is not None:
            return f"Write {'memnode' if size == text.lower() else 'gpu_mem'}>={size.upper()}."
        if holder := inventory.holder_of(text):
            return f"Did you mean {holder}={quote(text)}?"
        hosts = (short_name(str(host)) for host in inventory.counts("host"))
        places = suggestion(text, [*map(str, inventory.counts("cluster")), *hosts])
        return places or property_advice(text, inventory.sent)

    def _test(self, tree: Comparison | In | Between | IsNull) -> Tree:
        written = children(tree)
        terms = self._terms(written)
        names = properties_in(*terms)
        operator = tree.operator if isinstance(tree, Comparison) else ""
        ordering = isinstance(tree, Between) or operator in scalars.ORDERINGS
        left, *rest = (
            _settled(term if _is_pattern(term, operator) else self._value(term, names, ordering))
            for term in terms
        )
        match tree:
            case Comparison():
                return Comparison(tree.at, left, tree.operator, rest[0])
            case In():
                return In(tree.at, left, rest, tree.negated)
            case Between():
                return Between(tree.at, left, rest[0], rest[1], tree.negated)
        return IsNull(tree.at, left, tree.negated)

    def _terms(self, written: list[Tree]) -> list[Tree]:
        """The sides of one test with their properties found. The words that remain are values."""
        left = self._term(written[0])
        terms = [left, *(self._term(term, left) for term in written[1:])]
        # In host=gpu-1 the hyphen is part of a name. Only among numbers is it a minus.
        if any(isinstance(term, Word) and "-" in term.text[1:] for term in terms) and (
            not properties_in(*terms) or any(map(self._is_numeric, terms))
        ):
            terms = [self._subtraction(term) for term in terms]
        names = properties_in(*terms)
        # A word on the left is far more often a misspelt property than a value.
        for term in terms[:1] if names else terms:
            if (
                isinstance(term, Word)
                and not _is_plain_value(term)
                and not any(self._inventory.has_value(name, term.text) for name in names)
            ):
                raise self._unknown(term)
        return terms

    def _term(self, tree: Tree, against: Tree | None = None) -> Tree:
        match tree:
            case Word() if self._names_property(tree, against):
                return Property(tree.at, tree.text.lower())
            case Word() | Literal() | Property():
                return tree
            case Arithmetic():
                return self._arithmetic(tree)
        raise Mistake(tree.at, "This is a condition, not a value", "Join it with AND or OR.")

    def _names_property(self, word: Word, against: Tree | None) -> bool:
        if _is_plain_value(word) or not self._inventory.knows(word.text):
            return False
        # In partition=gpu, a property that no node has cannot be what was meant.
        return (
            not isinstance(against, Property)
            or self._inventory.is_present(word.text)
            or self._is_numeric(against)
        )

    def _is_numeric(self, term: Tree) -> bool:
        if isinstance(term, Property):
            return self._inventory.kind(term.name) in _NUMERIC
        return isinstance(term, Arithmetic) or (isinstance(term, Word) and _is_amount(term.text))

    def _pieces(self, tree: Tree) -> list[Tree]:
        """The operands of a word such as core_count-1, or else the tree alone."""
        if not isinstance(tree, Word) or tree.quoted or _is_amount(tree.text):
            return [tree]
        texts = tree.text.split("-")
        knows = self._inventory.knows
        if knows(tree.text) or not all(_is_amount(text) or knows(text) for text in texts):
            return [tree]
        return [Word(tree.at, text) for text in texts]

    def _subtraction(self, term: Tree) -> Tree:
        pieces = self._pieces(term)
        if len(pieces) == 1:
            return term
        return self._arithmetic(Arithmetic(term.at, pieces, ["-"] * (len(pieces) - 1)))

    def _arithmetic(self, tree: Arithmetic) -> Tree:
        operands, operators = [], []
        for operator, written in zip(["", *tree.operators], tree.operands, strict=True):
            apart = isinstance(written, Word) and written.bracketed
            pieces = [self._subtraction(written)] if apart else self._pieces(written)
            operators += [operator, *"-" * (len(pieces) - 1)]
            for piece in pieces:
                operands.append(self._operand(self._term(piece)))
        return Arithmetic(tree.at, operands, operators[1:])

    def _operand(self, term: Tree) -> Tree:
        if isinstance(term, Word) and not _is_amount(term.text):
            raise self._unknown(term)
        if isinstance(term, Literal) and isinstance(term.value, str) and not _is_amount(term.value):
            raise Mistake(term.at, "This is not a number", "+, - and * work on numbers alone.")
        return term

    def _value(self, term: Tree, names: tuple[str, ...], ordering: bool) -> Tree:
        """A version keeps its spelling, and a date loses it."""
        text = term.text if isinstance(term, Word) else getattr(term, "value", None)
        if not isinstance(text, str) or len(names) != 1 or is_amount(names[0]):
            return self._typed(term, names, ordering)
        name, inventory = names[0], self._inventory
        # Asking the inventory takes a pass over the nodes, which a plain name does not need.
        is_text = scalars.number(text) is None and not ordering
        if is_text and (_is_plain_name(text) or inventory.has_value(name, text)):
            return self._typed(term, names, ordering)
        if (ordering or any(map(str.isdigit, text))) and inventory.holds_dates(name):
            return self._date(term, text, name, ordering)
        if text[:1].isdigit() and is_version(name):
            return Literal(term.at, text)
        is_spelt_oddly = scalars.number(text) is not None and str(scalars.number(text)) != text
        if is_spelt_oddly and not ordering and inventory.holds_spelt_numbers(name):
            return Literal(term.at, text)
        return self._typed(term, names, ordering)

    def _date(self, term: Tree, text: str, name: str, ordering: bool) -> Tree:
        if ordering and re.fullmatch(r"[0-9]{4}(-[0-9]{2})?", text):
            text = f"{text}-01-01"[:10]
        if len(readings := readings_of(text)) == 1:
            iso = readings[0].isoformat()
            return Literal(term.at, iso if ":" in text else iso[:10])
        if not ordering and not readings:
            return term
        problem = "could be either of two dates" if readings else "is no date"
        cause = f"{name} holds dates, and {text[:80]!r} {problem}"
        raise Mistake(term.at, cause, "Write the year first, as in '2026-03-04'.")

    def _typed(self, term: Tree, names: tuple[str, ...], ordering: bool) -> Tree:
        """Turns text into a number where the properties beside it show that one is meant."""
        if isinstance(term, Arithmetic):
            operands = []
            for operand in term.operands:
                operands.append(self._typed(operand, names, ordering=True))
            return structs.replace(term, operands=operands)
        text = term.text if isinstance(term, Word) else getattr(term, "value", None)
        if not isinstance(text, str):
            return term
        bare = isinstance(term, Word) and not term.quoted
        if (
            isinstance(term, Word)
            and ordering
            and not _is_amount(text)
            and self._hold_numbers(names)
        ):
            raise self._unknown(term)
        if (number := scalars.number(text)) is not None:
            kinds = set(map(kind_of, names))
            meant = (
                bare or any(map(is_amount, names)) or (ordering and kinds - {PropertyType.STRING})
            )
            return Literal(term.at, number) if meant else term
        return self._quantity(term, text, names) if scalars.has_unit(text) else term

    def _quantity(self, term: Tree, text: str, names: tuple[str, ...]) -> Tree:
        for name in names:
            if unit := unit_of(name):
                amount = scalars.in_unit(text, unit)
                if amount is None:
                    cause = f"{text!r} is not an amount of {name}"
                    raise Mistake(term.at, cause, f"It is counted in {unit}.")
                return Literal(term.at, amount)
        if self._hold_numbers(names):
            raise Mistake(term.at, f"The unit of {names[0]} is not known", "Write a plain number.")
        return term

    def _hold_numbers(self, names: tuple[str, ...]) -> bool:
        return bool(names) and all(self._inventory.kind(name) in _NUMERIC for name in names)

    def _unknown(self, word: Word) -> Mistake:
        advice = property_advice(word.text, self._inventory.sent)
        if not self._inventory.sent:
            advice += " To name one that no node has yet, put it in `backquotes`."
        if self._inventory.knows(word.text.replace("%", "/").partition("/")[0]):
            advice = "There is no division or remainder: multiply the other side."
        return Mistake(word.at, f"No property is named {word.text[:80]!r}", advice)


def _is(at: int, name: str, value: str) -> Tree:
    return Comparison(at, Property(at, name), "=", Literal(at, value))


def _is_amount(text: str) -> bool:
    return scalars.number(text) is not None or scalars.has_unit(text)


def _is_plain_name(text: str) -> bool:
    """Whether it can be no version and no date, which has a day and a year, apart or as one."""
    return not re.search(r"^\d|\d\D+\d|\d{5}", text)


def _is_plain_value(word: Word) -> bool:
    return _is_amount(word.text) or scalars.boolean(word.text) is not None


def _is_pattern(term: Tree, operator: str) -> bool:
    """Beside LIKE, a number stays as it was spelt."""
    return "LIKE" in operator and not isinstance(term, Arithmetic)


def _settled(term: Tree) -> Tree:
    """The words that are left are text."""
    if isinstance(term, Word):
        truth = None if term.quoted else scalars.boolean(term.text)
        return Literal(term.at, term.text if truth is None else "YES" if truth else "NO")
    for part in walk(term) if isinstance(term, Arithmetic) else ():
        if isinstance(part, Word) or scalars.has_unit(str(getattr(part, "value", ""))):
            raise Mistake(part.at, "No property here has a unit", "Write a plain number.")
    return term


def _as_meant(test: Tree) -> Tree:
    """`state` and `gpu` each stand for two properties. The value says which one is meant."""
    match test:
        case Comparison(left=Property() as left, right=Literal() as value):
            return structs.replace(test, left=_meant(left, value, "LIKE" in test.operator))
        case Comparison(left=Literal() as value, right=Property() as right):
            return structs.replace(test, right=_meant(right, value))
        case In(left=Property() as left):
            groups: dict[Property, list[Tree]] = {}
            for choice in test.choices:
                groups.setdefault(_meant(left, choice), []).append(choice)
            tests: list[Tree] = [In(test.at, *group, test.negated) for group in groups.items()]
            return (
                Junction(test.at, "AND" if test.negated else "OR", tests) if tests[1:] else tests[0]
            )
    return test


def _meant(written: Property, value: Tree, is_pattern: bool = False) -> Property:
    if not isinstance(value, Literal):
        return written
    if written.name == "gpu" and scalars.boolean(value.value) is not None:
        return Property(written.at, "has_gpu")
    if written.name == "state":
        fits = patterns.like if is_pattern else scalars.equal
        ours = any(fits(state.value, value.value) for state in NodeState)
        if ours and not any(fits(word, value.value) for word in OAR_STATES):
            return Property(written.at, "node_state")
    return written
