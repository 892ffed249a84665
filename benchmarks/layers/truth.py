"""How near are a layer's weights to the true ones, in the default form and in the paper's?

    python -m benchmarks layers.truth [simulations] [units] [leak] [--tune] [--quick]

Networks are trained as in layers.accuracy, on 4,000 rows, and stopped on 1,000 more. With
`--tune`, the data are drawn afresh.
"""

import dataclasses
import functools

import numpy as np

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from benchmarks.layers import _tasks

RATES, ROWS, NOISE, RESULTS = (0.001, 0.003), 7000, 0.5, common.Results(__name__)


def regression(rng, context, attributes, weights, own):
    weights = np.broadcast_to(weights, attributes.shape)
    targets = (weights * attributes).sum(axis=1) + own + rng.normal(0, NOISE, ROWS)
    return cen.datasets.Dataset(
        context=context.astype("float32"),
        attributes=attributes.astype("float32"),
        targets=targets.astype("float32"),
        true_weights=weights[..., None],
        attribute_names=list(map(str, range(attributes.shape[1]))),
    )


def draw(rng, width):
    """A uniform context, normal attributes, and the same weights for all, 20 of them at most."""
    weights = np.tile(rng.normal(0, 0.7, width) * (np.arange(width) < 20), (ROWS, 1))
    return rng.uniform(-1, 1, (ROWS, 5)), rng.standard_normal((ROWS, width)), weights


def smooth(rng):
    return cen.datasets.make_varying_coefficients(ROWS, noise=NOISE, seed=rng.integers(2**30))


def in_regimes(rng, context, regime):
    weights, own = rng.standard_normal((4, 10)), rng.normal(0, 0.5, 4)
    return regression(rng, context, rng.standard_normal((ROWS, 10)), weights[regime], own[regime])


def separate_regimes(rng):
    regime = rng.integers(4, size=ROWS)
    return in_regimes(rng, np.eye(4)[regime] + rng.normal(0, 0.1, (ROWS, 4)), regime)


def adjoining_regimes(rng):
    context = rng.uniform(-1, 1, (ROWS, 5))
    return in_regimes(rng, context, (context[:, :2] > 0) @ [1, 2])


def three_of_100_vary(rng):
    context, attributes, weights = draw(rng, 100)
    first, second, third = context.T[:3]
    weights[:, :3] += np.c_[1.5 * first, np.sin(np.pi * second), np.sign(third)]
    return regression(rng, context, attributes, weights, 0.5 * first)


def none_varies(rng):
    context, attributes, weights = draw(rng, 10)
    return regression(rng, context, attributes, weights, 0.5 * context[:, 0])


def predicted_attributes(rng):
    """The context predicts half of the attributes' variance, and has a large part of its own."""
    context, attributes, weights = draw(rng, 10)
    attributes = 0.7 * (attributes + context @ rng.normal(0, (3 / 5) ** 0.5, (5, 10)))
    weights[:, :2] += np.c_[context[:, 0], np.sin(np.pi * context[:, 1])]
    own = 1 + 1.5 * context[:, 2] + np.sin(np.pi * context[:, 3])
    return regression(rng, context, attributes, weights, own)


DESIGNS = (
    smooth,
    separate_regimes,
    adjoining_regimes,
    three_of_100_vary,
    none_varies,
    predicted_attributes,
)


def generator(seed):
    return np.random.default_rng([seed, common.options.tune])


@functools.cache
def plain_outcome(kind):
    """Only a Dense head would need the targets."""
    return kind(np.array([0.0, 1.0]))


def explained(outcome, data, head, rate, seed):
    """The test rows, and their explanation."""
    train, held, test = data[: 100 if common.options.quick else 4000], data[4000:5000], data[5000:]
    model = _tasks.fit(plain_outcome(outcome), _tasks.mlp, head, train, held, rate, seed)
    return test, cen.explain(model, test.inputs, verbose=False)


def weight_error(design, head, rate, seed, attribute_unit=1.0, target_unit=1.0):
    """The mean squared error, in the design's own units."""
    data = design(generator(seed))
    scaled = {"attributes": data.attributes * attribute_unit, "targets": data.targets * target_unit}
    data = dataclasses.replace(data, **scaled)
    test, explanation = explained(_tasks.numbers, data, head, rate, seed)
    weights = explanation.weights * attribute_unit / target_unit
    return np.mean(np.square(weights - test.true_weights))


def mean_error(design, head, rate, *units):
    key = "-".join(map(str, (design.__name__, head, rate, *units)))
    arguments = weight_error, design, head, rate
    return np.mean([RESULTS.get(f"{key}-{s}", *arguments, s, *units) for s in experiment.seeds(3)])


def simulations():
    lines, targets = [], {}
    for design in DESIGNS[:1] if common.options.quick else DESIGNS:
        for rate in RATES[:1] if common.options.quick else RATES:
            paper, ours = (mean_error(design, head, rate) for head in ("paper", "default"))
            name = design.__name__.replace("_", " ")
            lines.append([name, rate, f"{paper:.5f}", f"{ours:.5f}", f"{ours / paper:.2f}"])
            targets[f"{name} at {rate}, a third of the error: {ours / paper:.2f}"] = (
                ours <= paper / 3
            )
    common.print_table(["design", "rate", "paper's form", "default", "ratio"], lines)
    for text, met in targets.items():
        common.print_target(text, met)


def units():
    """The smooth design, with its attributes and its target multiplied by a factor."""
    lines = [
        [*factors, *(f"{mean_error(smooth, 'default', rate, *factors):.4f}" for rate in RATES)]
        for factors in ((1000, 1), (0.001, 1), (1, 100), (1, 0.01))
    ]
    common.print_table(["attributes times", "target times", *RATES], lines)


def under_leak(head, rate, seed):
    data = cen.datasets.make_label_leak(ROWS, seed=generator(seed).integers(2**30))
    test, explanation = explained(_tasks.yes_or_no, data, head, rate, seed)
    own = explanation.bias if explanation.own is None else explanation.own
    return {
        "weights": np.corrcoef(explanation.weights.ravel(), test.true_weights.ravel())[0, 1],
        "own": np.corrcoef(own[:, 0], test.targets)[0, 1],
        "share": own.var() / (own.var() + explanation.contributions.sum(axis=1).var()),
    }


def leak():
    lines, targets = [], {}
    for rate in RATES:
        each = [
            RESULTS.get(f"leak-{rate}-{seed}", under_leak, "default", rate, seed)
            for seed in experiment.seeds(10)
        ]
        lowest = {key: min(one[key] for one in each) for key in each[0]}
        lines.append([rate, *(f"{one:.3f}" for one in lowest.values())])
        passes = sum(one["weights"] >= 0.95 and one["own"] >= 0.95 for one in each)
        targets[f"at {rate}, true weights and an open leak in {passes} seeds"] = passes == len(each)
    header = [
        "rate",
        "lowest r of the weights",
        "of the own part with the label",
        "its least share",
    ]
    common.print_table(header, lines)
    for text, met in targets.items():
        common.print_target(text, met)


def main():
    for part in (
        [simulations] if common.options.quick else common.chosen([simulations, units, leak])
    ):
        part()
