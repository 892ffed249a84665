"""Which tags may follow which."""

import re
from collections.abc import Sequence

import numpy as np

from cen import _checks
from cen._types import Array, ArrayLike


def bio_transitions(tags: Sequence[str]) -> Array:
    """Returns `allowed_transitions` for BIO tags: I-X may only follow B-X or I-X.

    Args:
        tags: The tags' names in the order of their numbers, such as `["O", "B-PER", "I-PER"]`.

    Returns:
        A boolean (tags + 1, tags + 1) matrix, whose last row stops I-X from starting a sequence.
    """
    names = _checks.names("tags", tags, len(tags), "tags")
    unknown = [name for name in names if not re.match(r"[OBI]\Z|[BI]-", name)]
    if unknown:
        raise ValueError(
            'BIO tags are "O", "B-type" and "I-type". For another scheme, build the matrix '
            f"yourself. Received: {_checks.listing(unknown)}"
        )
    allowed = np.ones((len(names) + 1, len(names) + 1), bool)
    for position, name in enumerate(names):
        if name[0] == "I":
            if "B" + name[1:] not in names:
                raise ValueError(f"{name!r} could never be used. Add {'B' + name[1:]!r} to `tags`.")
            allowed[:, position] = [other in (name, "B" + name[1:]) for other in (*names, None)]
    return allowed


def check_allowed(value: ArrayLike | None, num_tags: int) -> Array | None:
    """Returns a boolean matrix with the extra row and column for the start and the end."""
    if value is None:
        return None
    matrix = np.array(value)
    # With two tags, two (from, to) pairs would pass for a matrix.
    has_tuples = isinstance(value, list) and any(isinstance(row, tuple) for row in value)
    is_pairs = has_tuples and matrix.dtype != bool
    shapes = ((num_tags, num_tags), (num_tags + 1, num_tags + 1))
    if is_pairs or matrix.shape not in shapes or not np.isin(matrix, (0, 1)).all():
        raise ValueError(
            f"`allowed_transitions` must be a boolean (from, to) matrix of shape {shapes[0]}, or "
            f"{shapes[1]} with the start and the end. A list of pairs will not do: set those cells "
            f"of a matrix to True. Received {matrix.dtype} values of shape {matrix.shape}"
        )
    allowed = np.pad(matrix.astype(bool), (0, num_tags + 1 - len(matrix)), constant_values=True)
    reachable = frontier = allowed[-1, :-1]
    for _ in range(num_tags):
        frontier = allowed[:-1, :-1][frontier].any(axis=0)
        reachable = reachable | frontier
    if not (reachable & allowed[:-1, -1]).any() or not allowed[:-1, :-1].any():
        raise ValueError(
            "`allowed_transitions` allows no sequence of tags. True must mean allowed; invert the "
            "matrix if it marks what is forbidden."
        )
    return allowed
