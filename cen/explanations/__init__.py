"""Inference in linear-chain CRFs, as pure functions of back-end tensors or NumPy arrays.

Each takes:

- `scores`: (rows, steps, tags).
- `transitions`: (from, to), or (rows, from, to) if each row has its own.
- `mask`: (rows, steps), False on padding, or None. Padding may be anywhere: the real steps on
  either side of a hole are neighbours.

Minus infinity forbids a tag or a transition. The work is in float32 or better, and takes time and
memory linear in the number of steps, which need not be known at trace time.
"""

from cen._chain.inference import log_partition, marginals, path_score, viterbi

__all__ = ["log_partition", "marginals", "path_score", "viterbi"]
