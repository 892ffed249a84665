"""Finds attributes that, each on its own, all but give the outcome away."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from cen import _checks
from cen._types import Array
from cen.analysis._diagnosis import Finding
from cen.analysis._diagnosis.observations import Observations

_ALONE = 0.85  # the share of the outcome's variance that makes any attribute suspect
_WITH_PURE_VALUE = 0.4  # the share that does so if one common value never errs
_BY_NEIGHBOURS = 0.9  # the same, by a finer and noisier estimate
_PURITY, _PURE_ROWS = 0.99, 30


def _find(data: Observations) -> dict[str, tuple[float, bool]]:
    """Each attribute's share of variance explained, and whether it is suspect."""
    (names, values), outcomes = data.parts.columns(), _outcomes(data)
    if not data.family.has_events:  # ranks, so that a long tail neither hides nor fakes a leak
        outcomes = [(known, stats.rankdata(targets, axis=0)) for known, targets in outcomes]
    result, shuffle = {}, np.random.default_rng(0).random(len(values))
    for name, column in _columns(names, values):
        groups, is_discrete = _groups(column)
        codes = pd.factorize(column, sort=not is_discrete, use_na_sentinel=False)[0]
        share, is_suspect = 0.0, False
        for known, targets in outcomes:
            explained, is_pure = _explained(groups[known], targets)
            is_pure &= is_discrete and data.family.has_events
            is_suspect |= explained >= (_WITH_PURE_VALUE if is_pure else _ALONE)
            near = _explained_by_neighbours(codes[known], targets, shuffle[known])
            is_suspect |= near >= _BY_NEIGHBOURS
            if not is_discrete and data.family.has_events and _sets_apart(column[known], targets):
                is_suspect, near = True, 1.0
            share = max(share, explained, near if is_suspect else 0)
        result[name] = share, is_suspect
    return result


def _outcomes(data: Observations) -> list[tuple[Array, Array]]:
    """What an attribute might give away: masks of rows, each with those rows' outcome."""
    everyone = np.ones(len(data), bool)
    if data.family.is_relative:
        return [(everyone, data.targets)]
    if data.family.time_grid is None:
        return [(everyone, column[:, None]) for column in data.targets.T]
    # Whether an event was seen at all, by each of three times, and of each of several causes.
    time, codes = data.y[:, 0], data.y[:, 1]
    result = [(everyone, codes > 0)]
    for moment in np.quantile(time[codes > 0], (0.25, 0.5, 0.75)) if codes.any() else ():
        known = (codes > 0) | (time > moment)
        result.append((known, time[known] <= moment))
    if (causes := len(data.family.causes())) > 1:
        result += [(everyone, codes == cause + 1) for cause in range(causes)]
    return [(known, outcome[:, None].astype(float)) for known, outcome in result]


def _columns(names: tuple[str, ...], values: Array) -> Iterator[tuple[str, Array]]:
    """The attributes, with each run of indicators such as "ward=a", "ward=b" joined into "ward".

    One by one they would miss a leak in the reference level, which has no indicator.
    """
    start = 0
    while start < len(names):
        stem, level, stop = re.split("=|_(?=[^_]*$)", names[start])[0], np.zeros(len(values)), start
        while stop < len(names) and re.match(f"{re.escape(stem)}[=_]", names[stop]):
            codes, distinct = pd.factorize(values[:, stop], sort=values.dtype != object)
            if len(distinct) > 2 or level[codes > 0].any():
                break
            stop += 1
            level[codes > 0] = stop
        is_run = stop > start + 1 and stem not in names
        yield (stem.strip(), level) if is_run else (names[start], values[:, start])
        start = stop if is_run else start + 1


def _groups(column: Array) -> tuple[Array, bool]:
    """Numbers each observation by its value or its quantile bin. Missing is a group too."""
    count = int(np.clip(len(column) // 20, 4, 32))
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if len(levels) <= count or any(isinstance(level, str) for level in levels):
        return codes, True
    column = column.astype(float)
    edges = np.nanquantile(column, np.linspace(0, 1, count + 1)[1:-1])
    return np.where(np.isnan(column), count, np.searchsorted(edges, column)), False


def _explained_by_neighbours(codes: Array, targets: Array, tie_breaks: Array) -> float:
    """The share of variance that rows have in common with the next row in the attribute's order.

    Unlike bins, this resolves any number of classes, however rare. Where most rows repeat a value,
    only equal values are neighbours, since an id has no order.
    """
    order = np.lexsort((tie_breaks, codes))
    steps = np.square(np.diff(targets[order], axis=0)).sum(axis=1)
    is_tie = np.diff(codes[order]) == 0
    is_repeated = np.isin(codes[order], codes[order][1:][is_tie])
    variance = targets.var(axis=0).sum()
    # Ties say nothing if the outcome varies only among the other rows.
    if is_repeated.mean() > 0.8 and targets[order][is_repeated].var(axis=0).sum() > 0.8 * variance:
        steps = steps[is_tie]
    return float(1 - steps.mean() / (2 * variance)) if variance else 0.0


def _sets_apart(column: Array, targets: Array) -> bool:
    """Whether a gap as wide as the rest's whole range separates one class, of two rows or more."""
    column = column.astype(float)
    for members in (targets > 0.5).T:
        small, large = sorted((column[members], column[~members]), key=len)
        if len(small) > 1 and max(small.min() - large.max(), large.min() - small.max()) > np.ptp(
            large
        ):
            return True
    return False


def _explained(groups: Array, targets: Array) -> tuple[float, bool]:
    """The adjusted R² of the groups' means, and whether a large group has one outcome only."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    variance = targets.var(axis=0).sum()
    if variance == 0 or len(groups) <= 2 * len(sizes):
        return 0.0, False
    means = np.stack([np.bincount(groups, column) for column in targets.T], axis=1) / sizes[:, None]
    residual = np.square(targets - means[groups]).sum() / (len(groups) - len(sizes))
    if targets.shape[1] == 1:
        means = np.hstack([1 - means, means])
    # Being sure of an outcome that nearly everyone has is no sign of a leak.
    is_telling = sizes @ means / len(groups) < 0.7
    is_pure = (means >= _PURITY) & is_telling & (sizes >= _PURE_ROWS)[:, None]
    return max(0.0, float(1 - residual / variance)), bool(is_pure.any())


def check_leaks(data: Observations) -> tuple[Finding, list[str]]:
    found = _find(data)
    ranked = sorted(found, key=lambda name: -found[name][0])
    suspects = [name for name in ranked if found[name][1]]
    top = (suspects or ranked)[0]
    figures = {"variance explained by the best single attribute": found[ranked[0]][0]}
    answer = f"Alone, {top!r} explains {found[top][0]:.0%} of the outcome's variance."
    question = "Does one attribute give the outcome away?"
    if not suspects:
        advice = (
            "Still confirm that each attribute is known before the outcome: weaker leaks pass this"
            " check."
        )
        answer = f"No. {answer} No attribute explains more."
        return Finding(question, "ok", answer, advice, figures), []
    advice = (
        "Find out when these were recorded. Drop any that was not known before the outcome, and"
        " train again."
    )
    answer = f"Possibly: {_checks.listing(suspects)}. {answer}"
    return Finding(question, "problem", answer, advice, figures), suspects
