"""A term is the product of up to three columns' bases, acting on some directions of the scores."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from cen._additive.bases import Basis, Column, product
from cen._families.arrays import ops_for
from cen._types import Array, Tensor

Lookup = Callable[[Basis], Array]  # a basis's (functions, rows)


@dataclasses.dataclass(frozen=True)
class Term:
    """A product of bases. Its coefficients are (directions, functions of each basis in turn)."""

    bases: tuple[Basis, ...]
    directions: tuple[int, ...]

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return (len(self.directions), *map(len, self.bases))

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(basis.column for basis in self.bases)

    @property
    def is_step(self) -> bool:
        return len(self.bases) == 1 and len(self.bases[0].knots) == 2

    @property
    def is_global(self) -> bool:
        """Whether it is part of one linear model for all rows."""
        return len(self.bases) < 2 and all(b.is_linear and b.column.priority for b in self.bases)


def outer(factors: Sequence[Tensor], ones: Tensor) -> Tensor:
    """Every product of one function from each factor. Without factors it is `ones`, (1, rows)."""
    result = factors[0] if factors else ones
    for factor in factors[1:]:
        size = result.shape[0] * factor.shape[0]
        result = ops_for(ones).reshape(result[:, None] * factor[None], (size, -1))
    return result


def contract(coefficients: Array, factors: Sequence[Tensor], ones: Tensor) -> Tensor:
    """(first axis, rows): sums the other axes against the factors, without their outer product."""
    ops, last = ops_for(ones), factors[-1] if factors else ones
    partial = product(coefficients.reshape(-1, last.shape[0]), last)
    if len(factors) < 2:
        return partial
    rest = outer(factors[:-1], ones)
    return ops.sum(ops.reshape(partial, (len(coefficients), rest.shape[0], -1)) * rest, axis=1)


def offsets(terms: Sequence[Term]) -> Array:
    """(terms + 1,): where each term's coefficients start, among those of all."""
    return np.cumsum([0, *(term.size for term in terms)])


def split(terms: Sequence[Term], flat: Array) -> list[Array]:
    pieces = np.split(flat, offsets(terms)[1:-1])
    return [piece.reshape(term.shape) for term, piece in zip(terms, pieces, strict=True)]


def directions_of(terms: Sequence[Term]) -> Array:
    """(coefficients,): the direction that each coefficient acts in."""
    return np.concatenate([np.repeat(t.directions, t.size // t.shape[0]) for t in terms])


def features(terms: Sequence[Term], at: Lookup, ones: Array) -> Array:
    """(coefficients, rows): the design matrix."""
    result, start = np.empty((sum(term.size for term in terms), ones.shape[1])), 0
    for term in terms:
        own = result[start : start + term.size].reshape(term.shape[0], -1, ones.shape[1])
        *first, last = [at(basis) for basis in term.bases] or [ones]
        np.multiply(outer(first, ones)[:, None], last, out=own[0].reshape(-1, *last.shape))
        own[1:], start = own[0], start + term.size
    return result


def add_up(terms: Sequence[Term], coefficients: list[Array], at: Lookup, out: Array) -> None:
    """Adds the terms' scores to `out`, (directions, rows)."""
    ones = np.ones_like(out[:1])
    for term, own in zip(terms, coefficients, strict=True):
        if own.any():
            out[list(term.directions)] += contract(own, [at(b) for b in term.bases], ones)


def pull_back(terms: Sequence[Term], slopes: Array, at: Lookup) -> Array:
    """(coefficients,): the gradient of a sum over rows, from its (directions, rows) slopes."""
    ones, pieces = np.ones_like(slopes[:1]), []
    for term in terms:
        *first, last = [slopes[list(term.directions)], *([at(b) for b in term.bases] or [ones])]
        pieces.append((outer(first, ones) @ last.T).ravel())
    return np.concatenate(pieces)
