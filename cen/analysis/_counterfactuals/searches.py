"""Searches for the fewest changes whose margin, by the whole model, is positive."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from cen._types import Array
from cen.analysis._counterfactuals.choices import Choices

Changes = frozenset[tuple[int, Any]]  # parts' positions, with their new values
_BEAM, _MOVES, _SPARE_OPTIONS, _SHRINKS = 12, 90, 5, 30
_SINGLES, _SIZES, _SWAPS = 48, 24, 24


class Trials:
    """Runs each set of changes once."""

    def __init__(self, margins: Callable[[list[Changes]], Array]) -> None:
        self._margins = margins
        self.found: dict[Changes, float] = {}

    def run(self, options: Iterable[Changes]) -> list[Changes]:
        """Returns them, best first."""
        options = list(dict.fromkeys(options))
        if new := [one for one in options if one not in self.found]:
            self.found.update(
                zip(new, np.nan_to_num(self._margins(new), nan=-np.inf).tolist(), strict=True)
            )
        return sorted(options, key=self.found.__getitem__, reverse=True)

    def works(self, changes: Changes) -> bool:
        return self.found[changes] > 0


def _places(changes: Changes) -> frozenset[int]:
    return frozenset(place for place, _ in changes)


def _distinct(options: Iterable[Changes], count: int) -> list[Changes]:
    """The first few, without any that changes all the parts of an earlier one."""
    kept: dict[frozenset[int], Changes] = {}
    for option in options:
        places = _places(option)
        if len(kept) < count and not any(other <= places for other in kept):
            kept[places] = option
    return list(kept.values())


def of_columns(
    trials: Trials, row: Array, choices: dict[int, Choices], count: int
) -> list[Changes]:
    """Adds one change at a time to the most promising sets, and then makes the changes smaller."""

    def size(changes: Changes) -> tuple[int, float]:
        each = (choices[place].distance(row[place], np.array([new]))[0] for place, new in changes)
        return len(changes), sum(each)

    values = {place: one.instead_of(row[place]).tolist() for place, one in choices.items()}
    level = trials.run(frozenset([(place, new)]) for place in values for new in values[place])
    moves = [move for (move,) in level]
    strong, found, best = _best_changes(moves, values), [], []
    while level:
        found += sorted(filter(trials.works, level), key=size)
        found = _distinct(found, len(found))
        best.append(trials.found[level[0]])
        is_stuck = len(best) > 3 and best[-1] <= max(best[:-2])
        if len(found) >= count or (found and len(found[0]) < len(level[0])) or is_stuck:
            break
        solved = set(map(_places, found))
        beam = [one for one in level if not trials.works(one) and _places(one) not in solved]
        # A second change may help only with one that does nothing alone, so all get a partner.
        others = [frozenset([m]) for m in strong] if len(best) == 1 else _distinct(beam, _BEAM)
        pairs = [*itertools.product(beam[:1], moves), *itertools.product(others, strong)]
        grown = dict.fromkeys(one | {move} for one, move in pairs)
        level = trials.run(
            one
            for one in grown
            if len(own := _places(one)) > len(best) and not any(s <= own for s in solved)
        )
    options = sorted(found, key=size)[: count + _SPARE_OPTIONS]
    return _distinct(sorted(_shrunk(trials, options, row, choices), key=size), count)


def _best_changes(
    moves: list[tuple[int, Any]], values: dict[int, list[Any]]
) -> list[tuple[int, Any]]:
    """Each column's best value, and its first and last, for the columns that can do the most."""
    best = dict(reversed(moves))
    places = dict.fromkeys(place for place, _ in moves)
    found = ((p, new) for p in places for new in (best[p], values[p][0], values[p][-1]))
    return list(dict.fromkeys(found))[:_MOVES]


def _shrunk(
    trials: Trials, options: list[Changes], row: Array, choices: dict[int, Choices]
) -> list[Changes]:
    """Takes the step that saves the most distance and still works, until none is left."""
    active = set(range(len(options)))
    for _ in range(_SHRINKS):
        steps: dict[int, dict[Changes, float]] = {number: {} for number in active}
        for number, own in steps.items():
            for place, new in options[number]:
                rest, choice = options[number] - {(place, new)}, choices[place]
                others = choice.instead_of(row[place], new)
                saved = choice.distance(row[place], np.array([new])) - choice.distance(
                    row[place], others
                )
                pairs = zip(others[saved > 0].tolist(), saved[saved > 0].tolist(), strict=True)
                own |= {rest | {(place, other)}: gain for other, gain in pairs}
                own |= {rest: np.inf} if rest else {}
        trials.run(itertools.chain(*steps.values()))
        for number, own in steps.items():
            if valid := list(filter(trials.works, own)):
                options[number] = max(valid, key=own.__getitem__)
            else:
                active.remove(number)
    return options


def of_removals(trials: Trials, gains: Array, count: int) -> list[Changes]:
    """Removes parts in the order of the explanation's `gains`, and then tries to do with fewer.

    One part always stays, as a model's view of an empty input says nothing about this one.
    """

    def without(places: Iterable[int]) -> Changes:
        return frozenset((int(place), None) for place in places)

    def valid() -> list[Changes]:
        return sorted(
            filter(trials.works, trials.found), key=lambda one: (len(one), -trials.found[one])
        )

    if len(gains) < 2:
        return []
    promising = np.argsort(-gains, kind="stable")
    measured = [
        place for ((place, _),) in trials.run(without([one]) for one in promising[:_SINGLES])
    ]
    sizes = np.unique(np.geomspace(1, len(gains) - 1, 2 * _SIZES).round().astype(int))
    for batch in np.split(sizes[1:], [3, 8]):
        if not valid():
            trials.run(without(order[:size]) for size in batch for order in (promising, measured))
    best = None
    while (options := valid()) and (best is None or len(options[0]) < len(best)):
        best = options[0]
        own = [place for place in promising if place in _places(best)]
        spare = [place for place in measured if place not in own][:3]
        # Sets with one part less, the weakest left out first.
        pool = (own + spare)[max(0, len(own) - 6) :]
        fixed = own[: max(0, len(own) - 6)]
        sets = [[*fixed, *one] for one in itertools.combinations(pool, len(own) - len(fixed) - 1)]
        sets.sort(key=lambda one: -gains[one].sum())
        fewer = [[p for p in own if p != place] for place in own[::-1][:_SWAPS]] + sets[:_SWAPS]
        trials.run(without(one) for one in fewer if one)
    if best is not None and len(_distinct(valid(), count)) < count:
        # Other options: the best sets that lack one of the first option's parts.
        for place in sorted(_places(best), key=lambda place: gains[place])[: count - 1]:
            order = promising[promising != place]
            trials.run(without(order[:size]) for size in range(len(best), len(best) + 3))
    return _distinct(valid(), count)
