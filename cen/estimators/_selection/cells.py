"""The design matrix of a long table whose columns repeat their values (Li and Wood 2020).

A term is the same in all rows that agree on its columns. So a sum over rows needs only one number
for each such cell, and the term's features once for each. The results are exact.
"""

import contextlib
import contextvars
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import threadpoolctl
from scipy import sparse

from cen._additive import terms as algebra
from cen._additive.bases import Basis, Column
from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection.marginals import Marginal
from cen.estimators._selection.tuning import TUNING

_MAX_BYTES, _JOINED_CELLS, _CHUNK = 2**28, 2**15, 8192
_DRAWS, _EXACT_LEVERAGE = 8, 0.005
_THREADS = contextvars.ContextVar("threads", default=1)


class _Block(NamedTuple):
    """Some terms that share their cells."""

    cells: Array  # (rows,)
    table: Array  # (cells, the terms' coefficients)
    places: Array  # of those among all coefficients


class Cells:
    """The design matrix of some terms, which all act in one direction."""

    def __init__(self, blocks: list[_Block], starts: Array) -> None:
        """Takes the blocks, narrowest first, and where each term's coefficients start."""
        self._blocks, self._starts = blocks, starts
        self._rows, self._size = len(blocks[0].cells), self._starts[-1]

    def scores(self, coefficients: Array) -> Array:
        return np.asarray(
            sum((one.table @ coefficients[one.places]).take(one.cells) for one in self._blocks)
        )

    def moved(self, steps: Array) -> Iterator[tuple[slice, Array]]:
        """Some rows, and their (rows, n) scores for (coefficients, n) steps."""
        *firsts, count = np.cumsum([0, *(len(one.table) for one in self._blocks)])
        stacked = np.empty((count, steps.shape[1]))
        for one, own in zip(self._blocks, np.split(stacked, firsts[1:]), strict=True):
            np.matmul(one.table, steps[one.places], out=own)
        for start in range(0, self._rows, _CHUNK):
            rows = slice(start, start + _CHUNK)
            cells = np.transpose([one.cells[rows] for one in self._blocks]) + firsts
            parts = np.ones(cells.size), cells.ravel(), np.arange(0, cells.size + 1, len(firsts))
            yield rows, sparse.csr_array(parts, (len(cells), len(stacked))) @ stacked

    def sums(self, weights: Array, power: int = 1) -> Array:
        """(coefficients,): the weighted sum of a power of each feature."""
        result = np.zeros(self._size)
        for cells, table, places in self._blocks:
            result[places] = np.einsum(
                "c" + ",cp" * power + "->p", np.bincount(cells, weights), *[table] * power
            )
        return result

    def squares(self, weights: Array, coefficients: Array) -> Array:
        """(terms,): the weighted sum of each term's squared score."""
        result = np.zeros(len(self._starts) - 1)
        for cells, table, places in self._blocks:
            own, owners = np.unique(np.searchsorted(self._starts, places, "right") - 1, False, True)
            scores = table @ (np.eye(len(own))[owners] * coefficients[places, None])
            result[own] = np.bincount(cells, weights) @ scores**2
        return result

    def gram(self, weights: Array) -> Array:
        result = np.zeros((self._size,) * 2)

        def fill(narrow: _Block, wide: _Block) -> None:
            if narrow is wide:
                sums = np.bincount(wide.cells, weights)[:, None] * wide.table
            else:
                shape = len(wide.table), len(narrow.table)
                sums = sparse.coo_array((weights, (wide.cells, narrow.cells)), shape) @ narrow.table
            result[np.ix_(wide.places, narrow.places)] = found = wide.table.T @ sums
            result[np.ix_(narrow.places, wide.places)] = found.T

        pairs = itertools.combinations_with_replacement(self._blocks, 2)
        with ThreadPoolExecutor(_THREADS.get()) as pool:
            list(pool.map(fill, *zip(*pairs, strict=True)))
        return result

    def leverages(self, covariance: Array, weights: Array) -> Array:
        """(rows,): exact where they matter, and elsewhere estimated from a few random scores."""
        sizes, axes = np.linalg.eigh(covariance)
        draws = np.random.default_rng(0).normal(size=(self._size, _DRAWS))
        moved = self.moved(axes * np.sqrt(sizes.clip(0)) @ draws)
        result = weights * np.concatenate([np.square(one).mean(axis=1) for _, one in moved])
        large = np.flatnonzero(result > _EXACT_LEVERAGE)
        order = np.concatenate([one.places for one in self._blocks])
        covariance = covariance[np.ix_(order, order)]
        for rows in np.array_split(large, 1 + len(large) // 2048):
            features = np.hstack([one.table[one.cells[rows]] for one in self._blocks])
            result[rows] = weights[rows] * np.einsum("np,np->n", features @ covariance, features)
        return result


class Tabulator:
    """Makes `Cells`, and keeps the latest."""

    def __init__(self, marginals: Mapping[Column, Marginal], rows: int) -> None:
        self._marginals, self._rows = marginals, rows
        self._found: dict[frozenset[Column], tuple[Array, Array]] = {}
        self._latest: tuple[tuple[Term, ...], Cells | None] = (), None

    def cells(self, terms: Sequence[Term]) -> Cells | None:
        """The terms' design, or None where plain passes over the rows would be better."""
        if self._latest[0] != tuple(terms):
            self._latest = (), None  # frees its tables first
            self._latest = tuple(terms), self._tabulate(terms)
        return self._latest[1]

    def _tabulate(self, terms: Sequence[Term]) -> Cells | None:
        groups = self._grouped(terms)
        widths = [sum(term.size for term in own) for own in groups.values()]
        # Nanoseconds a row for one Gram matrix, either way.
        cost = sum(6 + 0.4 * min(pair) for pair in itertools.combinations(widths, 2))
        if cost > 3 * sum(widths) + 0.012 * sum(widths) ** 2:
            return None
        self._found = {key: self._found.get(key) or self._numbered(key) for key in groups}
        if 8 * np.dot([len(one[1]) for one in self._found.values()], widths) > _MAX_BYTES:
            return None
        places = dict(zip(terms, algebra.offsets(terms), strict=False))
        blocks = [
            _Block(
                self._found[key][0],
                self._table(own, self._found[key][1]),
                np.concatenate([places[term] + np.arange(term.size) for term in own]),
            )
            for key, own in groups.items()
        ]
        return Cells(sorted(blocks, key=lambda one: len(one.places)), algebra.offsets(terms))

    def _most_cells(self, columns: frozenset[Column]) -> int:
        return math.prod(len(self._marginals[column].shares) for column in columns)

    def _grouped(self, terms: Sequence[Term]) -> dict[frozenset[Column], list[Term]]:
        """Joins terms for as long as their cells stay few, since each pair of blocks is a pass."""
        groups: dict[frozenset[Column], list[Term]] = {}
        limit = min(_JOINED_CELLS, self._rows // 16)
        for term in sorted(terms, key=lambda term: (-len(term.columns), -term.size)):
            home = min(groups, key=lambda key: self._most_cells(key | term.columns), default=None)
            if home is None or (
                not term.columns <= home and self._most_cells(home | term.columns) > limit
            ):
                groups.setdefault(term.columns, []).append(term)
            else:
                own = [*groups.pop(home), term]
                groups.setdefault(home | term.columns, []).extend(own)
        return groups

    def _numbered(self, columns: frozenset[Column]) -> tuple[Array, Array]:
        """Each row's cell, and a row of each cell."""
        keys = np.zeros(self._rows, "int64")
        for column in sorted(columns, key=lambda column: column.start):
            marginal = self._marginals[column]
            keys = keys * len(marginal.shares) + marginal.places
            if self._most_cells(columns) > 2**62:
                keys = pd.factorize(keys)[0]
        cells, distinct = pd.factorize(keys)
        examples = np.empty(len(distinct), "int32")
        examples[cells] = np.arange(self._rows)
        return cells.astype("int32"), examples

    def _table(self, terms: Sequence[Term], examples: Array) -> Array:
        @functools.cache
        def at(basis: Basis) -> Array:
            marginal = self._marginals[basis.column]
            return basis.at_own(marginal.points).take(marginal.places[examples], axis=1)

        return np.ascontiguousarray(algebra.features(terms, at, np.ones((1, len(examples)))).T)


@contextlib.contextmanager
def own_threads(marginals: Mapping[Column, Marginal], rows: int) -> Iterator[None]:
    """Hands NumPy's threads to `Cells`, if the table suits those. Idle ones would only spin."""
    if rows < TUNING.long_table or any(len(one.shares) > rows / 100 for one in marginals.values()):
        yield
        return
    with threadpoolctl.threadpool_limits(1, "blas") as limits:
        token = _THREADS.set(limits.get_original_num_threads()["blas"] or 1)
        try:
            yield
        finally:
            _THREADS.reset(token)
