"""What explanations cost, on each back end. Run it on an idle machine.

    python -m benchmarks speed.cost [tensorflow] [jax] [torch]

Each measure warms both sides up, then alternates them, and reports the two medians and their ratio.
"""

from benchmarks import _common as common

TARGETS = {
    "training step, CNN / Dense head": ("<=", 1.05),
    "the same with ConditionalEntropy": ("<=", 1.08),
    "training step, BiLSTM / Dense head": ("<=", 1.02),
    "explain / predict, 2,048 rows": ("<=", 1.1),
    "explain / predict_on_batch, one row": ("<=", 1.5),
    "the same in the paper's form, with 64 atoms": ("<=", 1.5),
    "serving_model / predict_on_batch, one row": None,
    "LIME / explain, for each row": (">=", 5000),
    "LIME / explain, one row alone": None,
    "SHAP gradients / explain, for each row": None,
    "survival: weights first / layer": (">=", 5),
    "perturb: noise for each row / layer": (">=", 5),
    "import cen, seconds": ("<=", 0.2),
}


def measure(backend, name):
    """In a process of its own, because Keras picks its back end on import."""
    return common.in_new_process("benchmarks.speed._measures", name, KERAS_BACKEND=backend)


def cell(times):
    if times is None:
        return ""
    if len(times) == 1:
        return f"{times[0]:.3f}"
    ratio, medians = times[0] / times[1], f"{1000 * times[0]:.4g} / {1000 * times[1]:.4g} ms"
    interval = " to ".join(f"{end:.3f}" for end in times[2:])
    return f"{ratio:,.{0 if ratio > 100 else 3}f} ({interval}{'; ' * bool(interval)}{medians})"


def main():
    results, found = common.Results(__name__), {}
    for backend in common.options.parts or ("tensorflow", "jax", "torch"):
        found[backend] = {}
        for name in ("cnn", "explaining", "bilstm", "heads", "imports"):
            found[backend] |= results.get(f"{backend}-{name}", measure, backend, name)
    common.print_table(
        ["measure", *found],
        [[name, *(cell(one.get(name)) for one in found.values())] for name in TARGETS],
    )
    for name, target in TARGETS.items():
        for backend in found.keys() - {"torch"} if target else ():
            times = found[backend][name]
            value = times[0] / times[1] if len(times) > 1 else times[0]
            value = times[3] if len(times) > 2 else value  # the interval's worse end decides
            met = value <= target[1] if target[0] == "<=" else value >= target[1]
            common.print_target(f"{name} {target[0]} {target[1]} on {backend}: {value:.3f}", met)
