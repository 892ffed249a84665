"""Corrects one attribute's weights, on average and in thirds, and tests whether they vary."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from cen._types import Array
from cen.analysis._confirm.correction import LinearRows

_GROUPS = ("low", "middle", "high")
_TOO_FEW = "too few rows for each outcome"
_MIN_ROWS, _MAX_COLUMNS, _DETERMINED = 10, 1024, 0.95


class Line(NamedTuple):
    predicted: float  # the model's mean weight
    correction: float = np.nan
    error: float = np.nan
    p_varies: float = np.nan
    note: str = ""


class WeightCheck:
    """One attribute. Only the part of it that nothing else predicts can reveal its weight."""

    def __init__(self, rows: LinearRows, column: int, context: Array | None) -> None:
        self.rows, self.own, self.weights = rows, rows.values[:, column], rows.weights[:, column]
        values, counts = np.unique(self.own, return_counts=True)
        self._differs = self.own != values[counts.argmax()]
        self.problem = self._prepare(column, context)

    def _has_enough(self, chosen: Array) -> bool:
        """Whether outcomes vary enough here. If not, the sandwich error is far too small."""
        family, targets = self.rows.family, self.rows.targets[chosen]
        if len(targets) < _MIN_ROWS or not family.has_classes:
            return len(targets) >= _MIN_ROWS and family.count_events(targets) >= _MIN_ROWS / 2
        return bool(len(targets) - family.as_table(targets).sum(axis=0).max() >= _MIN_ROWS / 2)

    def _prepare(self, column: int, context: Array | None) -> str:
        rows, own, family = self.rows, self.own, self.rows.family
        if self._differs.sum() < _MIN_ROWS:
            return "too few rows differ in this attribute"
        if not self._has_enough(self._differs):
            return _TOO_FEW
        if context is None or _explained(own, _leading(context, len(own) // 5)) > _DETERMINED:
            return "the context determines this attribute, so it has no weight to confirm"
        information = min(len(own), 2.0 * family.count_events(rows.targets))
        if family.has_distribution:  # the rows outside the commonest outcome
            commonest = family.as_table(rows.targets).mean(axis=0).max()
            information *= min(1, 2 * (1 - commonest))
        room = max(2, int(information) // (15 * self.weights.shape[1]))
        others = np.delete(np.arange(len(rows.names)), column)
        others = others[np.ptp(rows.values[:, others], axis=0) > 0]
        centred = rows.values - rows.values.mean(axis=0)
        related = np.abs(centred[:, others].T @ centred[:, column]) / centred[:, others].std(axis=0)
        others = others[np.argsort(-related, kind="stable")[: max(room, len(own) // 20)]]
        varying = rows.weights - rows.weights.mean(axis=0)
        features = [
            _leading(np.hstack([rows.bias, varying.reshape(len(own), -1)[:, :100]]), min(room, 8)),
            _leading(context, min(room // 2, 16)),
        ]
        self.controls = np.hstack([np.ones((len(own), 1)), centred[:, others], *features])
        self.expected = self.controls @ np.linalg.lstsq(self.controls, own, rcond=1e-8)[0]
        if self.expected.var() > (1 - 1e-4) * own.var():
            return "the other attributes determine this one, so it has no weight to confirm"
        # The model's own row-specific parts may be noise, which the fit must be free to undo.
        products = (rows.values[..., None] * varying)[:, np.sort(others)[:room]]
        # The outcomes can settle fewer coefficients than the attribute's own regression could.
        kept = np.delete(self.controls, np.s_[1 + room : 1 + len(others)], axis=1)
        self.controls = np.hstack([kept, _leading(products.reshape(len(own), -1), room)])
        return ""

    def means(self) -> Iterator[tuple[str, str, Line]]:
        """Yields the `lines` for all rows only and with no test, from one fit for all outputs."""
        found = self._correct(np.ones((len(self.own), 1)))
        for i, output in enumerate(self.rows.output_names):
            yield output, "all", self._line(self.weights[:, i].mean(), found, (0, i))

    def lines(self) -> Iterator[tuple[str, str, Line]]:
        """Yields a line for each output and group."""
        for i, output in enumerate(self.rows.output_names):
            weights = self.weights[:, i]
            varies = np.ptp(weights) > 1e-5 * np.abs(weights).max()
            varying = (weights - weights.mean()) * varies
            found = self._correct(np.c_[np.ones_like(varying), varying])
            line = self._line(weights.mean(), found, (0, i))
            if found is None or not varies:
                note = line.note or "the model gives all rows one weight"
                yield output, "all", line._replace(note=note)
                continue
            # The true slope on the model's row-specific part is 1 plus the correction.
            p_value = stats.t.sf((1 + found[0][1, i]) / found[1][1, i], self.rows.clusters.max())
            for group, one in [("all", line), *self._thirds(weights, i)]:
                yield output, group, one._replace(p_varies=p_value)

    def _line(self, mean: float, found: tuple | None, at: tuple[int, int]) -> Line:
        if found is None:
            return Line(mean, note=self.problem or _TOO_FEW)
        return Line(mean, found[0][at], found[1][at])

    def _thirds(self, weights: Array, position: int) -> Iterator[tuple[str, Line]]:
        third = np.searchsorted(np.quantile(weights, [1 / 3, 2 / 3]), weights)
        if len(np.unique(third)) < 3:  # tied weights: the lowest, the highest, and any between
            third = (weights > weights.min()).astype(int) + (weights == weights.max())
        present = np.unique(third)
        members = (third[:, None] == present).astype(float)
        means = weights @ members / members.sum(axis=0)
        inside = np.where(np.abs(rest := weights - members @ means) > 1e-9, rest, 0)
        found = self._correct(np.c_[members, inside])
        for i, group in enumerate(present):
            if found is None or not self._has_enough(self._differs & (third == group)):
                yield _GROUPS[group], Line(means[i], note="too few rows in this group")
            else:
                yield _GROUPS[group], self._line(means[i], found, (i, position))

    def _correct(self, terms: Array) -> tuple[Array, Array] | None:
        """Corrections to the weight, in proportion to each of the terms."""
        if self.problem:
            return None
        expected = self.expected[:, None]
        controls = np.hstack([self.controls, terms, expected * terms])
        controls = _leading(controls, len(controls), centre=False)
        return self.rows.correct((self.own[:, None] - expected) * terms, controls)


def _leading(values: Array, count: int, centre: bool = True) -> Array:
    """The first principal components of the standardised columns, up to `count`."""
    if not values.size or not count:
        return values[:, :0]
    values = values[:, :_MAX_COLUMNS]
    sizes = np.abs(values).max(axis=0)
    values = values - values.mean(axis=0) if centre else values
    norms = np.linalg.norm(values, axis=0)
    is_real = norms > 1e-6 * len(values) ** 0.5 * sizes
    values = values[:, is_real] / norms[is_real]
    strengths, axes = np.linalg.eigh(values.T @ values)
    kept = np.flatnonzero(strengths > 1e-9)[::-1][:count]
    return values @ axes[:, kept] / np.sqrt(strengths[kept])


def _explained(values: Array, components: Array) -> float:
    """The adjusted R², for centred orthonormal components."""
    centred, (rows, count) = values - values.mean(), components.shape
    unexplained = 1 - np.square(components.T @ centred).sum() / np.square(centred).sum()
    return float(1 - unexplained * (rows - 1) / (rows - 1 - count))
