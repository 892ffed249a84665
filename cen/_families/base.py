"""What a kind of outcome must say about itself."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cen import _backend, _checks
from cen._families.arrays import ops_for
from cen._families.wording import Wording
from cen._types import Array, ArrayLike, Tensor

REGISTERED: "dict[str, Family]" = {}


def resolve(name: str) -> "Family":
    return REGISTERED[_checks.choice("family", name, REGISTERED)]


class Views(NamedTuple):
    """One score for each class, target or cause."""

    names: list[str]
    matrix: Array  # (outputs, views)
    units: str


class Directions(NamedTuple):
    """A basis of the scores, in groups of columns that share a prior in the additive fit."""

    matrix: Array  # (outputs, directions)
    main: list[tuple[int, ...]]  # every attribute has a weight along these
    timed: list[tuple[int, ...]]  # for each main group, its slow changes in time; or none
    is_always_timed: bool = False  # every weight changes in time, whatever the evidence

    def count_main(self) -> int:
        return sum(map(len, self.main))


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    """A kind of outcome, whose scores are (..., outputs).

    Targets and predictions have one shape, usually the same as the scores.
    Methods on a `Tensor` take NumPy arrays too. The defaults suit independent, numeric outputs.
    """

    name: ClassVar[str]  # in stored files
    activations: ClassVar[tuple[Any, ...]] = ()  # those of ContextualDense that mean this family
    logit_losses: ClassVar[tuple[type, ...]] = ()  # Keras losses that apply it to plain scores
    has_likelihood: ClassVar[bool] = True
    has_distribution: ClassVar[bool] = False  # predictions are probabilities
    has_dispersion: ClassVar[bool] = False  # the loss lacks a factor, which the residuals give
    has_exposure: ClassVar[bool] = False  # an offset is the logarithm of a row's size
    has_classes: ClassVar[bool] = False
    is_identity: ClassVar[bool] = False  # scores are predictions
    is_relative: ClassVar[bool] = False  # a shift of all scores changes nothing
    emits_logs: ClassVar[bool] = False  # the layer returns the predictions' logarithms
    scores_accumulate: ClassVar[bool] = False  # an outcome collects the scores of later outputs

    # The right edges of the intervals, if the outcome is a time that may be censored.
    time_grid: Array | None = None
    time_unit: str | None = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            REGISTERED.setdefault(cls.name, cls())

    @property
    def wording(self) -> Wording:
        return Wording()

    @property
    def has_events(self) -> bool:
        """Whether an outcome happens or does not, so that its chance settles its variance."""
        return self.has_distribution or self.time_grid is not None

    def predict(self, scores: Tensor) -> Tensor:
        raise NotImplementedError

    def to_scores(self, predicted: Array) -> Array:
        """Undoes `predict`."""
        raise NotImplementedError

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """(...,): the negative log-likelihood, up to a constant and a factor."""
        raise NotImplementedError

    def gradient(self, scores: Array, targets: Array) -> Array:
        """(rows, outputs): the gradient of the loss."""
        raise NotImplementedError

    def curvature(self, scores: Array, targets: Array) -> Array:
        """(rows, outputs, outputs): the second derivatives of the loss."""
        raise NotImplementedError

    def information(self, scores: Array, targets: Array, directions: Array) -> Array:
        """(rows, n, n): the curvature along (outputs, n) directions. It is never negative."""
        curvature = self.curvature(scores, targets)
        if len(directions) == 1:  # a stack of 1 x 1 products would be slow
            return curvature * (directions.T @ directions)
        return directions.T @ curvature @ directions

    def directions(self, start: Array) -> Directions:
        if self.is_relative:  # contrasts that favour no class
            contrasts = np.linalg.eigh(np.eye(len(start)) - 1 / len(start))[1][:, 1:]
            return Directions(contrasts, [tuple(range(len(start) - 1))], [])
        return Directions(np.eye(len(start)), [(i,) for i in range(len(start))], [])

    def start(self, targets: Array, weights: Array | None = None, offset: Any = 0.0) -> Array:
        """(outputs,): scores that fit all rows about as well as any one set can.

        A family that `has_exposure` must allow for the (rows, 1) offset that they are added to.
        """
        return self.to_scores(np.average(targets, 0, weights, keepdims=True))[0]

    def precision(self, offset: Array) -> Array:
        """(rows,): the factor that an exposure, whose log is (rows, 1), puts on a row's loss."""
        return np.ones(len(offset))

    def plainest(self, targets: Array) -> "Family":
        """The same outcome with the fewest scores, for a reference model of these targets."""
        return self

    def tie(self, outputs: int) -> Array:
        """(n, outputs), of ones and zeros: which scores each of a network's n outputs moves."""
        return np.eye(outputs)

    def tied(self, targets: Array, offset: Array) -> tuple["Family", Array, Array]:
        """The family, targets and offset that give the same loss for those n outputs."""
        return self, targets, offset

    def causes(self) -> dict[str, Array]:
        """Competing causes by name, each with the (outputs,) shares that give its mean score."""
        return {}

    def views(self, names: Sequence[str], negative: str | None) -> Views:
        """The scores that a person follows, from the outputs' names and a lone one's opposite."""
        if self.has_classes and len(names) == 1:
            both = [negative or f"not {names[0]}", *names]
            return Views(both, np.array([[-1.0, 1.0]]), self.wording.units)
        return Views(list(names), self.centre(np.eye(len(names))), self.wording.units)

    def risk(self, scores: Array, at: float | None) -> Array:
        """(rows, n): probabilities, for survival of an event by the time `at`."""
        return self.predict(scores)

    def curves(self, scores: Array) -> Array:
        """The survival predictions, as `cen.survival` takes them."""
        raise NotImplementedError

    def count_events(self, targets: Array) -> float:
        """How many rows bear on the least known output, where most say only "nothing yet"."""
        return len(targets)

    def mix(self, outputs: Tensor, gate: Tensor, log_gate: Tensor = None) -> Tensor:
        """Averages (..., experts, n). With `log_gate`, they are what the layer returns."""
        ops = ops_for(outputs)
        if self.emits_logs and log_gate is not None:
            return ops.logsumexp(outputs + log_gate[..., None], axis=-2)
        return ops.sum(outputs * gate[..., None], axis=-2)

    def as_table(self, predicted: Tensor) -> Tensor:
        """Probabilities as (..., independent units, classes)."""
        return predicted[..., None, :]

    def centre(self, values: Array) -> Array:
        """Removes from the last axis any shift that changes no prediction."""
        return values - values.mean(axis=-1, keepdims=True) if self.is_relative else values

    def count_outputs(self, targets: Array) -> int:
        return int(targets.shape[-1])

    def cumulative(self) -> Self:
        """The same outcome in the scores that are easiest to read."""
        return self

    def view(self, values: Array) -> Array:
        """Converts the layer's own scores or weights to this object's."""
        return values

    def as_array(self, y: ArrayLike) -> Array:
        """Users' targets as the layer's loss takes them."""
        return np.asarray(_backend.to_host(y.to_numpy() if hasattr(y, "to_numpy") else y))

    def check_targets(self, y: Array, outputs: int) -> Array:
        """Turns (rows, any) finite numbers into targets that are shaped like predictions."""
        if y.shape[1] != outputs or (self.has_distribution and not 0 <= y.min() <= y.max() <= 1):
            wanted = ", each from 0 to 1" if self.has_distribution else ""
            raise ValueError(
                f"`y` needs {outputs} values a row, one for each output{wanted}. Received "
                f"{y.shape[1]}, from {y.min():g} to {y.max():g}."
            )
        return y

    def read_predictions(self, values: Array, outputs: int) -> Array:
        """Another model's output, in the form that `predict` gives."""
        return values

    def error(self, predicted: Array, targets: Array) -> Array:
        """(rows,): an error to compare models by. Unlike in the loss, no rash rows dominate it."""
        return np.square(predicted - targets).sum(axis=1)

    def distance(self, predicted: Array, others: Array) -> Array:
        """(rows,): how far two predictions are apart, up to a constant."""
        return self.error(predicted, others)

    def mistakes(self, predicted: Array, targets: Array) -> Array:
        """(rows,): for classes, the share of a row's labels that is wrong; else the error."""
        return self.error(predicted, targets)

    def score(self, predicted: Array, targets: Array, offset: Array | float = 0.0) -> float:
        """The figure that the wording's `score` names. Higher is better.

        A family that `has_exposure` gives its null model the (rows, 1) offset.
        """
        mean = self.mistakes(predicted, targets).mean()
        if self.time_grid is not None:
            return -float(mean)
        return float(1 - mean / (1 if self.has_classes else targets.var(axis=0).sum()))


def diagonal(values: Array) -> Array:
    """Turns (rows, n) values into (rows, n, n) diagonal matrices."""
    return values[..., None] * np.eye(values.shape[-1])


def edges(grid: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """The intervals' left and right edges, in the type of `like`."""
    convert = ops_for(like).convert_to_tensor
    return convert(np.append(0, grid[:-1]), dtype=like.dtype), convert(grid, dtype=like.dtype)


def waves(intervals: int) -> tuple[Array, int]:
    """(intervals, intervals) cosines from constant to fast, and how many changes count as slow."""
    slow, order = min(4, intervals - 1), np.arange(intervals)
    cosines = np.cos(np.pi * np.outer(order + 0.5, order) / intervals)
    return cosines / order.clip(1, max(slow, 1)), slow


def weighted_products(weights: Array, directions: Array) -> Array:
    """Computes `directions.T @ diagonal(weights) @ directions`, in one matrix product."""
    count = directions.shape[1]
    pairs = (directions[:, :, None] * directions[:, None]).reshape(len(directions), -1)
    return np.asarray(weights @ pairs).reshape(len(weights), count, count)
