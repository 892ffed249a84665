"""A training step of the paper's MNIST network, under the default layer and under a Dense head.

    python -m benchmarks layers.speed [tensorflow] [jax] [torch]

Run it on an idle machine. The two take turns in one process, on batches of 128 random images.
"""

from benchmarks import _common as common
from benchmarks.speed import cost


def main():
    results, lines, targets = common.Results(__name__), [], {}
    for backend in common.options.parts or ("tensorflow", "jax", "torch"):
        ours, dense, low, high = results.get(backend, cost.measure, backend, "cnn_step")
        figures = (f"{one:.3f}" for one in (ours / dense, low, high))
        lines.append([backend, f"{1000 * dense:.1f}", f"{1000 * ours:.1f}", *figures])
        targets[f"at most 1.05 times on {backend}: {ours / dense:.3f}"] = ours <= 1.05 * dense
    header = ["back end", "Dense, ms", "contextual, ms", "ratio", "95% interval from", "to"]
    common.print_table(header, lines)
    for text, met in targets.items():
        common.print_target(text, met)
