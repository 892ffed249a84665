"""What the experiments with networks share: one network under different heads, with one budget."""

import keras
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import cen
from benchmarks import _common as common

ENCODERS = {
    "CEN": cen.layers.DictionaryEncoder,
    "mixture": cen.layers.MixtureEncoder,
    "variational CEN": cen.layers.VariationalEncoder,
}


# Atoms that start with very different biases let the context choose the class from the first
# step. That is more accurate on a short budget, and leaves the attributes less to do.
SPREAD = {
    "bias_initializer": keras.initializers.RandomNormal(stddev=3.0),
    "kernel_regularizer": keras.regularizers.L2(1e-3),
}


def seeds(count):
    return range(1 if common.options.tune or common.options.quick else count)


def split(train, test):
    """With `--tune`, the last fifth of the training rows takes the place of the test rows."""
    cut = len(train) * 4 // 5
    return (train[:cut], train[cut:]) if common.options.tune else (train, test)


def synthetic(context_shape, width, classes, tokens=None):
    """Random training and test rows of the given shapes, for `--quick`."""
    rng = np.random.default_rng(0)
    shape = (200, *context_shape)
    attributes = rng.standard_normal((200, width), "float32")
    data = cen.datasets.Dataset(
        context=rng.integers(tokens, size=shape) if tokens else rng.random(shape, "float32"),
        attributes=attributes,
        targets=attributes[:, :classes].argmax(axis=1),
        attribute_names=list(map(str, range(width))),
    )
    return data[:128], data[128:]


def fit(network, head, data, seed, *, epochs, rate, batch=128, atoms=16, **options):
    """`network` maps the context to features. `head` is "Dense" or a key of ENCODERS.

    A contextual head has the paper's form.
    """
    keras.utils.set_random_seed(seed)
    context = keras.Input(data.context.shape[1:], dtype=str(data.context.dtype))
    attributes = keras.Input(data.attributes.shape[1:])
    h, classes = network(context), int(data.targets.max()) + 1
    if head == "Dense":
        output = keras.layers.Dense(classes, "log_softmax")(h)
    else:
        encoder = ENCODERS[head](atoms)
        layer = cen.layers.ContextualDense(
            classes, "log_softmax", encoder=encoder, attributes_first=False, **options
        )
        output = layer(attributes, context=h)
    model = keras.Model([context, attributes], output)
    return train(model, data.inputs, data.targets, epochs, rate, batch)


def train(model, inputs, targets, epochs, rate, batch=128, loss=None):
    """Adam, with a short warm-up and then cosine decay."""
    epochs = 1 if common.options.quick else epochs
    steps = epochs * -(-len(targets) // batch)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 10, warmup_target=rate, warmup_steps=steps // 10
    )
    loss = loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(schedule), loss)
    model.fit(inputs, targets, batch, epochs, verbose=0)
    return model


def removal_correlation(model, inputs, rows=100, **options):
    rows = 3 if common.options.quick else rows
    result = cen.analysis.faithfulness(
        model, inputs, rows=rows, against=(), verbose=False, **options
    )
    return result.summary().loc["cen", "correlation"]


def print_runs(title, runs):
    """Prints {model: its runs} with every figure, and returns their means."""
    columns = list(dict.fromkeys(key for each in runs.values() for key in each[0]))
    cells = {
        name: [
            common.spread([one[key] for one in each]) if key in each[0] else "" for key in columns
        ]
        for name, each in runs.items()
    }
    common.print_table([title, *columns], [[name, *row] for name, row in cells.items()])
    return {
        name: {key: np.mean([one[key] for one in each]) for key in each[0]}
        for name, each in runs.items()
    }


def error(log_probabilities, targets):
    return 100 * np.mean(log_probabilities.argmax(axis=1) != targets)


def errors(model, test):
    """The error, and for a CEN the error with the attributes shuffled across rows."""
    result = {"error": error(model.predict(test.inputs, 500, verbose=0), test.targets)}
    if isinstance(model.layers[-1], cen.layers.ContextualDense):
        shuffled = [test.context, np.random.default_rng(0).permutation(test.attributes)]
        result["shuffled"] = error(model.predict(shuffled, 500, verbose=0), test.targets)
    return result


def run(network, head, train, test, seed, options):
    return errors(fit(network, head, train, seed, **options), test)


def logistic(train, test, strengths=(0.003, 0.03)):
    """Logistic regression on the attributes, with its penalty chosen on held-out training rows."""
    rows = np.arange(len(train))
    model = GridSearchCV(
        LogisticRegression(max_iter=500, tol=1e-3),
        {"C": strengths},
        cv=[(rows[rows % 5 > 0], rows[::5])],
        scoring="neg_log_loss",
    ).fit(train.attributes, train.targets)
    return {"error": error(model.predict_proba(test.attributes), test.targets)}


def print_errors(runs):
    """Prints {model: its runs}, and returns each model's mean error."""
    common.print_table(
        ["model", "error, %", "error with the attributes shuffled, %"],
        common.spread_rows(runs),
    )
    return {name: np.mean([one["error"] for one in each]) for name, each in runs.items()}
