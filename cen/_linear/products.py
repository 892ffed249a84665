"""Linear models whose weights are `codes @ atoms`.

Here `atoms` is (attributes, atoms, outputs), the order in which a kernel stores it. Attributes
are (rows, d) or (rows, steps, d). Codes are (rows, atoms) or (rows, steps, atoms), where a steps
axis of length one stands for codes that all steps share.
"""

from keras import ops

from cen import _backend
from cen._types import Tensor

_ASSUMED_STEPS = 32  # for comparing costs when the length is unknown at trace time


def project(attributes: Tensor, atoms: Tensor) -> Tensor:
    """Applies every atom to the attributes: (..., atoms, outputs)."""
    width, count, outputs = atoms.shape
    flat = ops.matmul(attributes, ops.reshape(atoms, (width, count * outputs)))
    return ops.reshape(flat, (*ops.shape(flat)[:-1], count, outputs))


def weights(codes: Tensor, atoms: Tensor) -> Tensor:
    """Builds the weights that the codes stand for: (..., attributes, outputs)."""
    width, count, outputs = atoms.shape
    flat = ops.matmul(codes, ops.reshape(ops.transpose(atoms, (1, 0, 2)), (count, width * outputs)))
    return ops.reshape(flat, (*ops.shape(flat)[:-1], width, outputs))


def squared_norms(codes: Tensor, atoms: Tensor) -> Tensor:
    """The sum of squares of the weights that each code stands for, without building them."""
    gram = ops.einsum("dku,dlu->kl", atoms, atoms)
    return ops.sum(ops.matmul(codes, gram) * codes, axis=-1)


def scores(attributes: Tensor, codes: Tensor, atoms: Tensor) -> Tensor:
    """Sums weight times value, in whichever order is cheaper: (..., outputs)."""
    if _weights_first_is_cheaper(attributes, codes, atoms):
        return ops.matmul(attributes, weights(codes[:, 0], atoms))
    return ops.sum(ops.expand_dims(codes, -1) * project(attributes, atoms), axis=-2)


def _weights_first_is_cheaper(attributes: Tensor, codes: Tensor, atoms: Tensor) -> bool:
    # Unless steps share the weights, both orders need the same large product, and projecting
    # first is the one that never holds a weight for each row, attribute and output.
    if len(attributes.shape) == 2 or codes.shape[1] != 1 or _backend.is_sparse(attributes):
        return False
    width, count, _ = atoms.shape
    steps = attributes.shape[1] or _ASSUMED_STEPS
    return bool(width * (count + steps) < steps * count * (width + 1))
