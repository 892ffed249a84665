"""Fits an ensemble: a global linear model first, then whatever the context can add to it."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from cen import _progress
from cen._families import Family
from cen._linear import global_fit
from cen._types import Array
from cen.constraints import AtomConstraint
from cen.estimators._fitting.ensemble import Ensemble
from cen.estimators._fitting.network import Network, Shrinkage, private_seed

_MIN_ROWS = 50  # below this, validation could not show that a context helps
_MIN_FOLDS, _MAX_VALIDATION_ROWS = 8, 4000
_SPARSITY = 0.005
_MIN_STEPS, _PATIENCE, _RATE_CUTS = 40, 3, 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    members: int
    encoder: Any
    hidden_units: tuple[int, ...]
    shrinkage: float
    learning_rate: float
    batch_size: int
    max_epochs: int
    signs: Array | None  # (attributes, outputs)
    movable: Array  # (attributes,): those that are context too, and have no sign
    verbose: bool


@dataclasses.dataclass
class Trainer:
    """Each member validates on its own share of the rows, so the ensemble trains on them all."""

    context: Array
    attributes: Array  # standardised
    family: Family
    targets: Array
    row_weights: Array
    settings: Settings
    rng: np.random.Generator

    def fit(self) -> tuple[Ensemble, str, int]:
        """Also returns what the context affects ("weights", "bias" or "none"), and the epochs."""
        self.held_out = self._split()
        starts, smoothness = self._fit_global_models()
        network = self._build(starts, smoothness)
        plain = network.snapshot()
        if len(self.context) < _MIN_ROWS:
            return plain, "none", 0
        best, epochs = self._train(network)
        candidates = {
            "none": plain,
            "bias": best.with_shared_weights(self.context),
            "weights": best,
        }
        losses = {name: self._validate(one) for name, one in candidates.items()}
        chosen = "none"
        for name in ("bias", "weights"):
            chosen = name if self._is_clear_gain(losses[chosen] - losses[name]) else chosen
        ensemble = candidates[chosen]
        if chosen != "none":
            ensemble = ensemble.with_plain_bias(
                self.context, self.attributes, self.settings.movable
            )
        return ensemble, chosen, epochs

    def _split(self) -> list[Array]:
        rows, members = len(self.context), self.settings.members
        if rows < _MIN_ROWS:
            return [np.arange(0)] * members
        order = self.rng.permutation(rows)
        if self.family.has_distribution:  # so that every fold has its share of each outcome
            strata = self.targets @ np.arange(1, self.targets.shape[1] + 1)
            order = order[np.argsort(strata[order], kind="stable")]
        folds = max(_MIN_FOLDS, members, rows // _MAX_VALIDATION_ROWS)
        return [order[member::folds] for member in range(members)]

    def _training_weights(self) -> Array:
        """(rows, members)"""
        weights = np.repeat(self.row_weights[:, None], self.settings.members, axis=1)
        for member, rows in enumerate(self.held_out):
            weights[rows, member] = 0
        return weights

    def _fit_global_models(self) -> tuple[Array, float]:
        """Each member's ridge model, at the strength that validates best, and its smoothness."""
        is_stiff, weights = self.family.scores_accumulate, self._training_weights()
        ladder = [1e5, 1e4, 1e3, 1e2] if is_stiff else [50, 5, 0.5, 0.005]
        if len(self.context) < _MIN_ROWS:
            ladder = ladder[2:3]
        best, models, smoothness = np.inf, [None] * self.settings.members, 0.0
        for strength in np.array(ladder) / len(self.context):
            smooth = 10 * strength if is_stiff else 0.0
            fitted: list[Any] = []
            for own, start in zip(weights.T, models, strict=True):
                start = fitted[0] if start is None and fitted else start
                options = {"row_weights": own, "signs": self.settings.signs, "start": start}
                fitted.append(
                    global_fit.fit(
                        self.family,
                        self.targets,
                        self.attributes,
                        strength,
                        smoothness=smooth,
                        **options,
                    )
                )
            loss = sum(
                self.row_weights[rows]
                @ self.family.loss(global_fit.apply(one, self.attributes[rows]), self.targets[rows])
                for one, rows in zip(fitted, self.held_out, strict=True)
            )
            if loss >= best:
                break
            best, models, smoothness = float(loss), fitted, smooth
            self.ridge = strength
        return np.array(models), smoothness

    def _build(self, starts: Array, smoothness: float) -> Network:
        settings = self.settings
        # Noise in a weight falls as 1 / sqrt(rows), and grows with the targets' noise.
        shrinkage = settings.shrinkage / len(self.context) ** 0.5
        if self.family.scores_accumulate:
            shrinkage *= starts.shape[-1] ** 0.5
        sparsity = _SPARSITY / len(self.context) ** 0.5
        options: dict[str, Any] = {
            "explanation_regularizer": Shrinkage(shrinkage, self.ridge, smoothness)
        }
        if settings.signs is not None:
            signs = {i: row.tolist() for i, row in enumerate(settings.signs) if row.any()}
            options["kernel_constraint"] = AtomConstraint(signs=signs)
        with private_seed(int(self.rng.integers(2**31))):
            shape = self.context.shape[1], settings.hidden_units
            return Network(
                self.family, starts, *shape, settings.encoder, sparsity, self.rng, **options
            )

    def _train(self, network: Network) -> tuple[Ensemble, int]:
        """Stops early, after cutting the learning rate whenever validation stalls."""
        settings, model = self.settings, network.model
        optimizer = keras.optimizers.Adam(settings.learning_rate, name="adam")  # see `Network`
        # The loss is a mean over members, while their penalties add up.
        model.compile(
            optimizer, network.loss, loss_weights=float(settings.members), auto_scale_loss=False
        )
        arrays = self.context, self.attributes, self.targets, self._training_weights()
        context, attributes, targets, weights = (one.astype("float32") for one in arrays)
        size = min(settings.batch_size, len(context))
        batches, steps = self._batches(size), max(_MIN_STEPS, len(context) // size)

        best, epoch, stalled, cuts = network.snapshot(), 0, 0, 0
        lowest = self._mean(self._validate(best))
        for epoch in _progress.track(
            range(1, settings.max_epochs + 1), None, "Fitting", "epoch", settings.verbose
        ):
            for rows in itertools.islice(batches, steps):
                loss = model.train_on_batch(
                    [context[rows], attributes[rows]], targets[rows], weights[rows]
                )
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
            if stalled == (_PATIENCE if cuts == 0 else 2):
                if cuts == _RATE_CUTS:
                    break
                stalled, cuts = 0, cuts + 1
                optimizer.learning_rate = settings.learning_rate * 0.25**cuts
        return best, epoch

    def _batches(self, size: int) -> Iterator[Array]:
        while True:
            order = self.rng.permutation(len(self.context))
            yield from order[: len(order) // size * size].reshape(-1, size)

    def _validate(self, ensemble: Ensemble) -> Array:
        """Each member's loss on each of its held-out rows."""
        return np.concatenate(
            [
                self.family.loss(
                    ensemble.member_scores(self.context[rows], self.attributes[rows], member),
                    self.targets[rows],
                )
                for member, rows in enumerate(self.held_out)
            ]
        )

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.row_weights[np.concatenate(self.held_out)]))

    def _is_clear_gain(self, gains: Array) -> bool:
        """Whether the mean gain is more than two standard errors."""
        weights = self.row_weights[np.concatenate(self.held_out)]
        mean = self._mean(gains)
        return bool(mean > 1e-6 + 2 * np.linalg.norm(weights * (gains - mean)) / weights.sum())
