"""Predictions that lack the attributes or the context, to set the model's own against."""

from collections.abc import Iterator

import keras
import numpy as np

from cen._linear import global_fit
from cen._types import Array
from cen.analysis._diagnosis.observations import Observations
from cen.explanations._chain_parts import ChainParts
from cen.explanations._linear_parts import LinearParts
from cen.layers import ContextualCRF, CRFDecoder, DictionaryEncoder
from cen.losses import CRFLoss

_FOLDS, _MAX_PROBE_FEATURES, _CRF_STEPS = 4, 64, 150


def base_rate(data: Observations, rng: np.random.Generator) -> Array:
    """The best constant, each time from the other nine tenths of the rows."""
    fold, offset, result = data.folds(10, rng), data.log_exposure, {}
    for number in np.unique(fold):
        others = fold != number
        family, targets = data.family.plainest(data.targets[others]), data.targets[others]
        result[number] = targets.mean(axis=0)
        if family.time_grid is not None or family.has_exposure:  # either biases the mean
            start = family.start(targets, np.ones(len(targets)), offset[others])
            result[number] = family.predict(start)
    return np.array([result[number] for number in fold]) * np.exp(offset)


def discrimination(data: Observations, own: Array, rng: np.random.Generator) -> tuple[float, bool]:
    """How much the error grows when rows swap predictions, and whether chance cannot explain it.

    This permutation test is exact for any tails and class sizes.
    """
    error, exposure = data.error(own).mean(), np.exp(data.log_exposure)
    rates = own / exposure
    swapped = np.array([data.error(rng.permutation(rates) * exposure).mean() for _ in range(199)])
    return float(swapped.mean() - error), bool(np.sum(swapped <= error * (1 + 1e-9)) < 5)


def shuffled(data: Observations, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Each row's own weights, applied to other rows' attributes."""
    parts = data.parts
    for _ in range(count):
        attributes = parts.attributes.copy()
        real = slice(None) if parts.mask is None else parts.mask
        attributes[real] = rng.permutation(attributes[real])
        yield data.predict(parts.replace(attributes=attributes))


def probe(data: Observations, rng: np.random.Generator) -> Array:
    """A linear model's held-out predictions from the generated weights and bias alone."""
    parts = data.parts
    codes = data.parts.flat(parts.aligned_codes()).astype(float)
    codes -= codes.mean(axis=0)
    # Only what the codes do to the weights counts: duplicate atoms reveal nothing.
    spread = data.parts.flat(parts.attributes).std(axis=0)[:, None]
    atoms = np.concatenate([parts.atoms * spread, parts.atom_bias[:, None]], axis=1)
    atoms = parts.family.centre(atoms).reshape(len(atoms), -1).astype(float)
    left, sizes, _ = np.linalg.svd(atoms, full_matrices=False)
    effects = (codes @ (left * sizes)).reshape(len(data), -1)
    if (own := parts.own()) is not None:
        own = parts.family.centre(parts.flat(own).astype(float))
        effects = np.hstack([effects, own - own.mean(axis=0)])
    features, sizes, _ = np.linalg.svd(effects, full_matrices=False)
    kept = sizes > max(1e-3 * sizes[0], 1e-5 * np.abs(atoms).max() * len(data) ** 0.5)
    features = (features * np.sqrt(sizes))[:, kept][:, :_MAX_PROBE_FEATURES]
    return _cross_fit(data, features / (features[:, :1].std() if kept.any() else 1), rng)


def global_model(data: Observations, at_mean: LinearParts, rng: np.random.Generator) -> Array:
    """The better of the model's own mean weights, `at_mean`, and a linear model fitted afresh.

    The first has seen the training rows, and the second is not bound to the model's choices.
    """
    parts = data.parts
    if isinstance(parts, ChainParts):
        fresh = _plain_crf(data, parts, rng)
    else:
        attributes = parts.design().astype(float)
        spread = attributes.std(axis=0)
        spread = np.maximum(spread, 0.1 * np.median(spread)) + (spread == 0)
        fresh = _cross_fit(data, (attributes - attributes.mean(axis=0)) / spread, rng)
    return _best(data, [data.predict(at_mean), fresh])


def _cross_fit(data: Observations, features: Array, rng: np.random.Generator) -> Array:
    fold, offset = data.folds(_FOLDS, rng), data.log_exposure
    if data.family.has_exposure:
        offset = offset + data.family.start(data.targets, np.ones(len(data)), offset)
    ridges = np.array((1e4, 1e2, 1) if data.family.scores_accumulate else (30, 1, 0.03)) / len(data)
    candidates = np.zeros((len(ridges), *data.predict(data.parts).shape))
    for held in fold == np.unique(fold)[:, None]:
        targets, fitted = data.targets[~held], None
        family = data.family.plainest(targets)  # a baseline hazard is fitted too
        for found, ridge in zip(candidates, ridges, strict=True):
            rows = targets, features[~held]
            fitted = global_fit.fit(family, *rows, ridge, start=fitted, offset=offset[~held])
            found[held] = family.predict(global_fit.apply(fitted, features[held]) + offset[held])
    return _best(data, list(candidates))


def _plain_crf(data: Observations, parts: ChainParts, rng: np.random.Generator) -> Array:
    """Held-out marginals of a CRF without context, trained on each half of the rows in turn."""
    tags, steps = parts.num_outputs, parts.mask.shape[1:]
    values, mask = keras.Input(parts.attributes.shape[1:]), keras.Input(steps, dtype="bool")
    layer = ContextualCRF(
        tags,
        encoder=DictionaryEncoder(1),
        allowed_transitions=parts.allowed,
        kernel_initializer="zeros",
        kernel_regularizer=keras.regularizers.L2(1 / len(parts)),
    )
    model = keras.Model([values, mask], layer(values, mask=mask))
    model.compile(keras.optimizers.Adam(0.1), CRFLoss())
    model.optimizer.build(model.trainable_weights)
    variables = [*model.weights, *model.optimizer.variables]
    initial = [variable.numpy() for variable in variables]
    scales = np.sqrt(np.abs(parts.attributes).max(axis=(0, 1)) + 1e-9)
    attributes = (parts.attributes / scales).astype("float32")
    y = data.y.reshape(parts.mask.shape).astype("int32")
    marginals = np.zeros((*parts.mask.shape, tags))
    halves = np.array_split(rng.permutation(len(parts)), 2)
    for train, held in (halves, halves[::-1]):
        for variable, value in zip(variables, initial, strict=True):
            variable.assign(value)
        for step, rows in enumerate(rng.choice(train, (_CRF_STEPS, 64))):
            model.optimizer.learning_rate = 0.2 * (1 - step / _CRF_STEPS)
            model.train_on_batch([attributes[rows], parts.mask[rows]], y[rows])
        chains = model.predict_on_batch([attributes[held], parts.mask[held]])
        marginals[held] = keras.ops.convert_to_numpy(CRFDecoder("marginals")(chains))
    return data.parts.flat(marginals)


def _best(data: Observations, candidates: list[Array]) -> Array:
    return min(candidates, key=lambda predicted: data.error(predicted).mean())
