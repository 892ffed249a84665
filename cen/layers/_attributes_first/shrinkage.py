"""What gives the attributes the first claim in training: a penalty, and nested dropout."""

import keras
from keras import ops

from cen._linear import products
from cen._types import Tensor
from cen.layers._attributes_first.running import Batch, Running, Sizes

# Each is about the correlation with the residuals that a part must exceed in order to grow.
_CHANGE_PENALTY, _OWN_PENALTY, _GLOBAL_PENALTY = 0.11, 0.12, 0.004
# As shares of the total size: where a part's penalty is halved, and where a change counts as none.
_HALVED_AT, _NEGLIGIBLE = 0.05, 0.03
# The steps in which each dropout rate falls by a factor e, and the rates for `own`.
_WARM_UP_STEPS, _OWN_DROPOUT_STEPS, _FADING_OWN_DROPOUT, _LASTING_OWN_DROPOUT = 120, 500, 0.2, 0.02
_MAX_GRAM_CODES = 64


def measure(
    shared: Tensor, departures: Tensor, codes: Batch, own: Tensor, running: Running
) -> Sizes:
    """Measures (attributes, outputs) and (attributes, atoms, outputs) weights, on centred codes."""
    width, count, _ = departures.shape
    if count > _MAX_GRAM_CODES:
        changes = products.weights(codes.values, departures)
        squares = codes.mean(ops.sum(ops.square(changes), axis=-1))
    else:
        gram = ops.matmul(ops.transpose(codes.values), codes.shares[:, None] * codes.values)
        flat = ops.reshape(ops.swapaxes(departures, 1, 2), (-1, count))
        squares = ops.sum(ops.reshape(ops.matmul(flat, gram) * flat, (width, -1)), axis=1)
    own, shared = ops.sum(codes.mean(ops.square(own))), ops.sum(ops.square(shared), axis=1)
    every = squares, own, ops.sum(shared), own + ops.sum(running.spreads() * (shared + squares))
    return Sizes(*(ops.sqrt(ops.maximum(one, 1e-20)) for one in every))


def penalty(sizes: Sizes, running: Running) -> Tensor:
    """A group lasso that lets go of a part once it is large, so that real effects are unbiased."""
    halved_at = _HALVED_AT * running.total_size
    changes = ops.sum(sizes.changes / (1 + running.change_sizes / halved_at))
    own = sizes.own / (1 + running.own_size / halved_at)
    shared = ops.sqrt(ops.sum(running.spreads()) / 10) * sizes.shared
    return _CHANGE_PENALTY * changes + _OWN_PENALTY * own + _GLOBAL_PENALTY * shared


def has_change(running: Running) -> Tensor:
    """(attributes,): whose change is real. An optimiser leaves a penalised one near zero."""
    return running.change_sizes >= _NEGLIGIBLE * running.total_size


def drop(
    codes: Tensor, own: Tensor, running: Running, seed: keras.random.SeedGenerator
) -> tuple[Tensor, Tensor]:
    """Some rows see the global model alone, and others all but `own`."""
    draws = keras.random.uniform(ops.shape(codes[..., :1]), dtype=codes.dtype, seed=seed)
    only_global = ops.exp(-(running.steps + 1) / _WARM_UP_STEPS)
    fading = _FADING_OWN_DROPOUT * ops.exp(-running.steps / _OWN_DROPOUT_STEPS)
    return (
        ops.where(draws < only_global, running.mean_codes, codes),
        ops.where(draws < only_global + fading + _LASTING_OWN_DROPOUT, ops.zeros_like(own), own),
    )
