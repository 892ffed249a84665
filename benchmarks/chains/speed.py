"""Loss plus gradient, and decoding, against pytorch-crf in the same process.

    python -m benchmarks chains.speed

Both sides start from the same scores, transitions and mask, and take turns. It needs
`pip install pytorch-crf`, JAX and PyTorch.
"""

from benchmarks import _common as common


def measure(backend):
    """In a process of its own, because Keras picks its back end on import."""
    return common.in_new_process("benchmarks.chains._measures", KERAS_BACKEND=backend)


def main():
    results, rows, lead = common.Results(__name__), [], {}
    for backend in ("jax", "tensorflow", "torch"):
        train, their_train, decode, their_decode, growth = results.get(backend, measure, backend)
        pairs = (train, their_train), (decode, their_decode)
        rows.append(
            [
                backend,
                *(f"{a:.1f} against {b:.1f} ms: {b / a:.1f} times" for a, b in pairs),
                f"{growth:.1f}",
            ]
        )
        lead[backend] = min(b / a for a, b in pairs)
    common.print_table(
        ["back end", "loss and gradient", "decoding", "time for 10,000 steps over 1,000"], rows
    )
    best, torch = max(lead.values()), lead["torch"]
    common.print_target(f"at least as fast at both on PyTorch: {torch:.2f} times", torch >= 1)
    common.print_target(f"twice as fast at both on one back end: {best:.1f} times", best >= 2)
