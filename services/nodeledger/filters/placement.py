"""Places the groups of a request on cores that none of them share.

A group is a tree of choices. Its leaves are demands: so many cores out of these. The search
chooses leaves alone, and a matching finds their cores, so it never tries cores one by one.
The problem is NP-hard, so the search is bounded, in steps: the answer never depends on the clock.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, chain, combinations, islice, permutations

from nodeledger.common.cpulist import lowest

Cores = dict[str, int]  # a mask for each node
Needs = dict[str, tuple[int, ...]]  # for each node, the size of each demand on it

# For a whole request. They take about a second, and a large cluster adds enough for one pass.
STEPS = 300_000
STEPS_FOR_EACH_NODE = 4
# Once all groups fit, a BEST takes what it can.
_STEPS_FOR_BEST = 20
_ORDERS = 6
_MAX_CHAIN = 200


@dataclass(eq=False, slots=True)
class Demand:
    """`need` of these cores. A `greedy` one also takes whatever is left of them at the end."""

    cores: Cores
    need: int
    greedy: bool = False


@dataclass(eq=False, slots=True)
class Choice:
    """`need` of these options."""

    options: list["Choice | Demand"]
    need: int
    greedy: bool = False


Part = Choice | Demand
# What is still to choose: a choice, its next option, how many it lacks, and what comes after.
Agenda = tuple[Choice, int, int, "Agenda"] | None


class Undecided(Exception):
    """The search ran out of steps."""


def size(cores: Cores) -> int:
    return sum(map(int.bit_count, cores.values()))


@dataclass
class Matching:
    """Gives each demand cores of its own, moving earlier demands where that makes room."""

    steps: int
    held: dict[Demand, Cores] = field(default_factory=dict)
    _used: Cores = field(default_factory=dict)
    _holders: dict[str, dict[Demand, None]] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise Undecided

    def add(self, demand: Demand) -> bool:
        self.held[demand] = {}
        short = demand.need
        while short and (gained := self._gain(demand, short, {demand}, 0)):
            short -= gained
        if short:
            self.drop(demand)
        return not short

    def has_room(self, demand: Demand) -> bool:
        """Whether `add` would succeed. Where free cores are enough, that needs no trial."""
        short = demand.need
        for seen, (node, mask) in enumerate(demand.cores.items(), 1):
            if (short := short - (mask & ~self._used.get(node, 0)).bit_count()) <= 0:
                self.spend(1 + seen)
                return True
        if fits := self.add(demand):
            self.drop(demand)
        return fits

    def drop(self, demand: Demand) -> None:
        for node, mask in self.held.pop(demand).items():
            self._used[node] ^= mask
            del self._holders[node][demand]

    def take_free(self, demand: Demand, count: int) -> int:
        short = count
        for node, mask in demand.cores.items():
            self.steps -= 1
            if free := mask & ~self._used.get(node, 0):
                taken = lowest(free, short)
                self._flip(demand, node, taken)
                short -= taken.bit_count()
                if not short:
                    break
        return count - short

    def _flip(self, demand: Demand, node: str, mask: int) -> None:
        """Takes these cores, or gives them up."""
        self.held[demand][node] = self.held[demand].get(node, 0) ^ mask
        self._used[node] = self._used.get(node, 0) ^ mask
        self._holders.setdefault(node, {})[demand] = None

    def _gain(self, demand: Demand, count: int, tried: set[Demand], depth: int) -> int:
        """Up to `count` more cores: free ones, then those whose holders can find others."""
        self.spend(1 if depth < _MAX_CHAIN else self.steps + 1)
        short = count - self.take_free(demand, count)
        for rival in self._rivals(demand) if short else ():
            if short and rival not in tried:
                tried.add(rival)
                wanted = min(short, size(self._overlap(demand, rival)))
                if wanted and (freed := self._gain(rival, wanted, tried, depth + 1)):
                    self._hand_over(rival, demand, freed)
                    short -= freed
        return count - short

    def _rivals(self, demand: Demand) -> dict[Demand, None]:
        rivals: dict[Demand, None] = {}
        for node, mask in demand.cores.items():
            holders = self._holders.get(node, ())
            self.steps -= len(holders) // 8
            rivals.update({rival: None for rival in holders if self.held[rival][node] & mask})
        return rivals

    def _overlap(self, demand: Demand, rival: Demand) -> Cores:
        wanted, held = demand.cores, self.held[rival]
        return {node: wanted[node] & held[node] for node in sorted(wanted.keys() & held.keys())}

    def _hand_over(self, rival: Demand, demand: Demand, count: int) -> None:
        for node, mask in self._overlap(demand, rival).items():
            if moved := lowest(mask, count):
                self._flip(rival, node, moved)
                self._flip(demand, node, moved)
                count -= moved.bit_count()


def place(groups: list[Part]) -> list[Cores] | None:
    """The cores of each group, or None if no placement exists. Raises `Undecided`.

    Each group must be possible on its own.
    """
    reach = {group: _cores_of(group) for group in groups}
    placed: dict[Part, Cores] = {}
    undecided = False
    sets = _rival_sets(reach)
    contests = max(sum(len(rivals) > 1 for rivals in sets), 1)
    for rivals in sets:
        try:
            found = _place_rivals({group: reach[group] for group in rivals}, STEPS // contests)
        except Undecided:
            undecided = True
            continue
        if found is None:
            return None
        placed |= found
    if undecided:
        raise Undecided
    return [placed[group] for group in groups]


def _demands(part: Part) -> Iterator[Demand]:
    for option in [part] if isinstance(part, Demand) else part.options:
        if isinstance(option, Demand):
            yield option
        else:
            yield from _demands(option)


def joined(sets: Iterable[Cores]) -> Cores:
    found: Cores = {}
    for cores in sets:
        for node, mask in cores.items():
            found[node] = found.get(node, 0) | mask
    return found


def _cores_of(part: Part) -> Cores:
    return joined(demand.cores for demand in _demands(part))


def _rival_sets(reach: dict[Part, Cores]) -> list[list[Part]]:
    """Groups that could never want the same core are placed apart."""
    sets: list[list[Part]] = []
    for group, cores in reach.items():
        near = [rivals for rivals in sets if any(_meet(cores, reach[other]) for other in rivals)]
        sets = [rivals for rivals in sets if rivals not in near]
        sets.append([*(other for rivals in near for other in rivals), group])
    return sets


def _meet(first: Cores, second: Cores) -> bool:
    return any(first[node] & second[node] for node in first.keys() & second.keys())


def _place_rivals(reach: dict[Part, Cores], steps: int) -> dict[Part, Cores] | None:
    """Tries a few orders of the groups. A search that ends, in any order, settles the matter."""
    leaves = {group: [len(demand.cores) for demand in _demands(group)] for group in reach}
    linear = sum(map(sum, leaves.values()))
    if len(reach) > 1:
        if not _counts_allow(reach, steps // _ORDERS + linear * 2):
            return None
        _spare_rivals_first(reach)
    # The group with the least room goes first, and one that takes any cores at all goes last.
    groups = sorted(reach, key=lambda group: (isinstance(group, Demand), size(reach[group])))
    orders = list(islice(permutations(reversed(groups)), _ORDERS))
    ample = steps + _STEPS_FOR_BEST * linear
    for number, order in enumerate(orders):
        # The first order is the likeliest. A group alone has no rival, and never turns back.
        more = 0 if number else STEPS_FOR_EACH_NODE * linear
        matching = Matching(steps // len(orders) + more if len(groups) > 1 else ample)
        # Each leaf of each group but the first is looked at, which on a large cluster is too much.
        if number and 2 * sum(len(leaves[group]) for group in order[:-1]) > matching.steps:
            continue
        with suppress(Undecided):
            chosen = _search(list(reversed(order)), matching)
            return None if chosen is None else _finish(groups, chosen, matching, ample)
    raise Undecided


def _spare_rivals_first(reach: dict[Part, Cores]) -> None:
    once: Cores = {}
    contested: Cores = {}
    for cores in reach.values():
        for node, mask in cores.items():
            contested[node] = contested.get(node, 0) | mask & once.get(node, 0)
            once[node] = once.get(node, 0) | mask
    for group in reach:
        _sort_by_cost(group, contested)


def _sort_by_cost(part: Part, contested: Cores) -> int:
    """Puts first the options that take the fewest contested cores. Gives that least cost."""
    if isinstance(part, Demand):
        cost = part.need
        for node, mask in part.cores.items():
            cost -= (mask & ~contested[node]).bit_count()
        if len(part.cores) > 1:
            spare_first = sorted(part.cores, key=lambda n: not part.cores[n] & ~contested[n])
            part.cores = {node: part.cores[node] for node in spare_first}
        return max(0, cost)
    costs = {option: _sort_by_cost(option, contested) for option in part.options}
    part.options.sort(key=costs.__getitem__)
    return sum(costs[option] for option in part.options[: part.need])


def _search(groups: list[Part], matching: Matching) -> list[Part] | None:
    """All the parts chosen, whose demands are then in the matching. It needs no recursion."""
    chosen: list[Part] = []
    retreats: list[tuple[Agenda, int]] = []
    root = Choice(groups, len(groups))
    agenda: Agenda = (root, 0, root.need, None)
    while agenda:
        matching.spend(1)
        choice, at, lacking, rest = agenda
        if not lacking:
            agenda = rest
            continue
        if len(choice.options) - at > lacking:
            retreats.append(((choice, at + 1, lacking, rest), len(chosen)))
        option: Part | None = choice.options[at]
        if choice is root and matching.held and isinstance(option, Choice):
            option = _still_possible(option, matching)
        agenda = (choice, at + 1, lacking - 1, rest)
        if isinstance(option, Choice):
            agenda = (option, 0, option.need, agenda)
        elif option is None or not matching.add(option):
            agenda, kept = retreats.pop() if retreats else (None, 0)
            _undo(chosen, kept, matching)
            if agenda is None:
                return None
            continue
        chosen.append(option)
    return chosen


def _undo(chosen: list[Part], kept: int, matching: Matching) -> None:
    for part in chosen[kept:]:
        if isinstance(part, Demand):
            matching.drop(part)
    del chosen[kept:]


def _still_possible(part: Part, matching: Matching) -> Part | None:
    """The tree without the options that earlier groups have ruled out."""
    if isinstance(part, Demand):
        return part if matching.has_room(part) else None
    options = [left for option in part.options if (left := _still_possible(option, matching))]
    return replace(part, options=options) if len(options) >= part.need else None


def _finish(
    groups: list[Part], chosen: list[Part], matching: Matching, steps: int
) -> dict[Part, Cores]:
    """Once all have their due, each BEST takes what it still can."""
    matching.steps = steps
    taken = set(chosen)
    for part in chosen:  # which grows, since an option taken here may hold a BEST of its own
        if part.greedy and isinstance(part, Choice):
            for option in part.options:
                more = [] if option in taken else _search([option], matching) or []
                chosen += more
                taken.update(more)
    for part in chosen:
        if part.greedy and isinstance(part, Demand):
            matching.take_free(part, size(part.cores))
    held = matching.held
    given = {group: joined(held.get(leaf, {}) for leaf in _demands(group)) for group in groups}
    return {group: {n: mask for n, mask in cores.items() if mask} for group, cores in given.items()}


def _counts_allow(reach: dict[Part, Cores], steps: int) -> bool:
    """False if counting alone shows that the groups cannot all fit. A search would take ages."""
    by_cores = [Demand(cores, _least(group, in_cores=True)) for group, cores in reach.items()]
    local = [group for group in reach if all(len(leaf.cores) == 1 for leaf in _demands(group))]
    pairs = combinations(local, 2) if 2 < len(local) <= _ORDERS else ()
    needs = {group: _needs(group) for group in local}
    counts = {group: _least(group, in_cores=False) for group in local}
    by_seats = (_seats({g: reach[g] for g in some}, needs, counts) for some in (local, *pairs))
    with suppress(Undecided):
        for demands in chain([by_cores], by_seats):
            matching = Matching(steps)
            if not all(map(matching.add, demands)):
                return False
            steps = matching.steps
    return True


def _least(part: Part, in_cores: bool) -> int:
    """The fewest cores, or the fewest demands, that would satisfy a part."""
    if isinstance(part, Demand):
        return part.need if in_cores else 1
    return sum(sorted([_least(option, in_cores) for option in part.options])[: part.need])


def _needs(group: Part) -> Needs:
    found: dict[str, list[int]] = {}
    for leaf in _demands(group):
        found.setdefault(next(iter(leaf.cores)), []).append(leaf.need)
    return {node: tuple(each) for node, each in found.items()}


def _seats(
    reach: dict[Part, Cores], needs: dict[Part, Needs], counts: dict[Part, int]
) -> list[Demand]:
    """A node has as many seats as the most demands that it could hold. Each group needs so many."""
    together: Needs = {}
    for group in reach:
        together |= {node: together.get(node, ()) + own for node, own in needs[group].items()}

    @cache  # Most nodes are alike.
    def mask(wanted: tuple[int, ...], room: int) -> int:
        return (1 << bisect_right(list(accumulate(sorted(wanted))), room.bit_count())) - 1

    seats = {node: mask(together[node], room) for node, room in joined(reach.values()).items()}
    return [Demand({node: seats[node] for node in reach[g]}, counts[g]) for g in reach]
