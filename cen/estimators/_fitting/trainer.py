"""Trains an ensemble of networks from a fitted start, and keeps what held-out rows confirm."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import keras
import numpy as np

from cen import _progress
from cen._table.columns import Encoded
from cen._types import Array
from cen.constraints import AtomConstraint
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.network import Network, Shrinkage, private_seed
from cen.estimators._selection.candidates import Role
from cen.estimators._selection.likelihood import Sample
from cen.estimators._selection.tuning import TUNING

Method = Literal["additive", "blend", "network"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    roles: list[Role]
    members: int
    method: Method
    encoder: str  # of any network
    keep_network: bool | None  # None lets held-out rows decide
    hidden_units: tuple[int, ...]
    shrinkage: float
    learning_rate: float
    batch_size: int
    max_epochs: int
    signs: Array | None  # (attributes, a network's outputs)
    in_context: Array  # (attributes,): those that are context too, and have no sign
    verbose: bool
    rng: np.random.Generator


# From held-out rows and a network's scores there, to each row's gain, and the network's share.
Comparison = Callable[[Array, Array], tuple[Array, float]]


class Trained(NamedTuple):
    ensemble: Ensemble
    effect: str = "none"  # what the context changes through it
    share: float = 0.0  # of the scores
    gain: float = 0.0  # in a held-out row's loss
    epochs: int = 0
    lines: tuple[tuple[Any, ...], ...] = ()  # the comparisons, for `selection_`


class Trainer:
    """Trains an ensemble on all rows, as each member validates on its own share of them."""

    def __init__(
        self, encoded: Encoded, sample: Sample, start: Array, settings: Settings, varying: Array
    ) -> None:
        """Starts from a linear model of the standardised attributes, (attributes + 1, outputs).

        The network makes weights only for the attributes that the mask `varying` marks.
        """
        self.sample, self.settings, self.varying = sample, settings, varying
        self.family, self.targets, self.rng = sample.family, sample.targets, settings.rng
        self.context, self.columns = encoded.context, encoded.columns
        self.attributes = encoded.attributes[:, varying] / self.columns.scales[varying]
        self.start = start[np.append(varying, True)]
        self.row_weights = sample.row_weights / sample.row_weights.mean()
        self.groups = np.arange(len(self.context)) if sample.groups is None else sample.groups

    def fit(self, needed: float, compare: Comparison | None = None) -> Trained:
        """Trains the network, and compares it: by default, with its start."""
        network, keep = self._build(), self.settings.keep_network
        start = network.snapshot()
        result = Trained(self._widened(start))
        if len(self.context) < TUNING.rows_to_train and keep:
            raise ValueError(
                f"`keep_network=True` needs at least {TUNING.rows_to_train} rows to train on."
            )
        if len(self.context) < TUNING.rows_to_train or keep is False:
            return result
        self.held_out = self._split()
        best, epochs = self._train(network)
        rivals = {"bias": best.with_shared_weights(self.context), "weights": best}
        bounds, kept = {}, np.zeros(1)
        for name in list(rivals)[: 1 + int(self.varying.any())]:
            if compare is None:
                gains, share = self._validate(start) - self._validate(rivals[name]), 1.0
            else:
                gains, share = compare(np.concatenate(self.held_out), self._scores(rivals[name]))
            bounds[name] = self._least_gain(gains - kept)
            if keep or bounds[name] > needed:
                result, kept = (
                    Trained(self._widened(rivals[name]), name, share, self._mean(gains)),
                    gains,
                )
        lines = [
            (f"network: {name}", bound, needed, result.effect in (name, "weights"))
            for name, bound in bounds.items()
        ]
        return result._replace(epochs=epochs, lines=tuple(lines))

    def _widened(self, ensemble: Ensemble) -> Ensemble:
        """The ensemble for all attributes, in their own units."""
        members, count, _, outputs = ensemble.atoms.shape
        atoms = np.zeros((members, count, len(self.varying) + 1, outputs))
        atoms[:, :, np.append(self.varying, True)] = ensemble.atoms
        atoms[:, :, :-1] /= self.columns.scales[:, None]
        return dataclasses.replace(ensemble, atoms=atoms, slopes=0 * atoms[:, 0, :-1])

    def _split(self) -> list[Array]:
        """Each member's held-out rows. A group's rows stay together."""
        count, members = self.groups.max() + 1, self.settings.members
        order = self.rng.permutation(count)
        if self.family.has_distribution:  # so that every fold has its share of each outcome
            strata = self.targets @ np.arange(1, self.targets.shape[1] + 1)
            strata = np.bincount(self.groups, strata) / np.bincount(self.groups)
            order = order[np.argsort(strata[order], kind="stable")]
        folds = min(count, max(TUNING.folds, members, len(self.context) // TUNING.held_rows))
        fold = np.argsort(order)[self.groups] % folds
        return [np.flatnonzero(fold == member % folds) for member in range(members)]

    def _training_weights(self) -> Array:
        """(rows, members): the rows' weights, and zero where a member holds a row out."""
        weights = np.repeat(self.row_weights[:, None], self.settings.members, axis=1)
        for member, rows in enumerate(self.held_out):
            weights[rows, member] = 0
        return weights

    def _build(self) -> Network:
        settings = self.settings
        # Noise in a weight falls as 1 / sqrt(rows), and grows with the targets' noise.
        shrinkage = settings.shrinkage / len(self.context) ** 0.5
        ridge, smoothness = np.array([5, 0]) / len(self.context)
        if self.family.scores_accumulate:
            shrinkage *= self.start.shape[-1] ** 0.5
            ridge, smoothness = np.array([1e3, 1e4]) / len(self.context)
        sparsity = TUNING.sparsity / len(self.context) ** 0.5
        penalty = Shrinkage(self.start[:-1], shrinkage, ridge, smoothness)
        options: dict[str, Any] = {"explanation_regularizer": penalty}
        if settings.signs is not None:
            signs = {i: row.tolist() for i, row in enumerate(settings.signs) if row.any()}
            options["kernel_constraint"] = AtomConstraint(signs=signs)
        with private_seed(int(self.rng.integers(2**31))):
            shape = self.columns.bundles, settings.hidden_units
            starts = np.repeat(self.start[None], settings.members, axis=0)
            return Network(
                self.family, starts, *shape, settings.encoder, sparsity, self.rng, **options
            )

    def _train(self, network: Network) -> tuple[Ensemble, int]:
        """Trains and stops early, after cutting the learning rate whenever validation stalls."""
        settings, model = self.settings, network.model
        optimizer = keras.optimizers.Adam(settings.learning_rate, name="adam")  # see `Network`
        # The loss is a mean over members, while their penalties add up.
        model.compile(
            optimizer, network.loss, loss_weights=float(settings.members), auto_scale_loss=False
        )
        offsets = self.sample.offset + np.zeros(self.start.shape[-1])
        inputs = [self.context, offsets, self.attributes][: len(model.inputs)]
        given = *inputs, self.targets, self._training_weights()
        arrays = [one.astype("float32") for one in given]
        size = min(settings.batch_size, len(self.context))
        batches, steps = self._batches(size), max(TUNING.epoch_steps, len(self.context) // size)

        best, epoch, stalled, cuts = network.snapshot(), 0, 0, 0
        lowest = self._mean(self._validate(best))
        epochs = range(1, settings.max_epochs + 1)
        for epoch in _progress.track(epochs, None, "Fitting", "epoch", settings.verbose):
            for rows in itertools.islice(batches, steps):
                *inputs, targets, weights = (one[rows] for one in arrays)
                loss = model.train_on_batch(inputs, targets, weights)
            if not np.isfinite(loss):
                raise ValueError(
                    f"Training diverged in epoch {epoch}. Lower `learning_rate`, and check the "
                    "table for extreme values."
                )
            current = network.snapshot()
            loss = self._mean(self._validate(current))
            stalled = 0 if loss < lowest * (1 - 1e-3) else stalled + 1
            if loss < lowest:
                best, lowest = current, loss
            if stalled == (TUNING.patience if cuts == 0 else 2):
                if cuts == TUNING.rate_cuts:
                    break
                stalled, cuts = 0, cuts + 1
                optimizer.learning_rate = settings.learning_rate * 0.25**cuts
        return best, epoch

    def _batches(self, size: int) -> Iterator[Array]:
        while True:
            order = self.rng.permutation(len(self.context))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def _scores(self, ensemble: Ensemble) -> Array:
        """Each member's scores on its held-out rows, without any offset."""
        return np.concatenate(
            [
                ensemble.member_scores(self.context[rows], self.attributes[rows], member)
                for member, rows in enumerate(self.held_out)
            ]
        )

    def _validate(self, ensemble: Ensemble) -> Array:
        held = self.sample.take(np.concatenate(self.held_out))
        return self.family.loss(self._scores(ensemble) + held.offset, held.targets)

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.row_weights[np.concatenate(self.held_out)]))

    def _least_gain(self, gains: Array) -> float:
        """The mean gain that 99% of resamples of the held-out rows or groups exceed.

        With a standard error, a few huge gains would count against the network.
        """
        rows, rng = np.concatenate(self.held_out), np.random.default_rng(0)
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        weights = self.row_weights[rows]
        totals = np.bincount(groups, weights * gains) / weights.sum()
        return float(np.quantile([rng.choice(totals, len(totals)).sum() for _ in range(500)], 0.01))
