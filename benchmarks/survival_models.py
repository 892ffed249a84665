"""The survival models of benchmarks/survival.py. Each returns predictions and their time grid."""

from types import SimpleNamespace

import keras
import numpy as np
from keras import layers

import cen

# Chosen by `python benchmarks/survival.py tune`, on validation rows.
SETTINGS = {
    "support2": {
        "encoder": "dictionary",
        "l2": 3,
        "smoothness": 30,
        "width": 64,
        "dropout": 0.5,
        "rate": 0.01,
        "epochs": 20,
        "intervals": 24,
    },
    "physionet": {
        "encoder": "dictionary",
        "l2": 0.3,
        "smoothness": 30,
        "width": 32,
        "dropout": 0.5,
        "rate": 0.003,
        "epochs": 12,
        "intervals": 12,
    },
}
COX_PENALIZER = 0.1
CHANGES = {
    ("support2", "lightly penalised CEN"): {"l2": 0.003, "smoothness": 0.03, "epochs": 5},
    ("support2", "CRF"): {"l2": 0.003, "smoothness": 0.03},
    ("physionet", "CRF"): {"l2": 0.03, "smoothness": 0.3, "rate": 0.01},
}
BATCH = 256
HORIZONS = {"support2": 1092, "physionet": 60}


def outcomes(data):
    return {"time": data.targets[:, 0], "event": data.targets[:, 1]}


def daily_grid(dataset):
    return np.arange(1.0, HORIZONS[dataset] + 1)


def classical(method, dataset, train, test, **options):
    grid = daily_grid(dataset)
    if method == "cox":
        options = {"penalizer": COX_PENALIZER} | options
    arguments = method, train.attributes, test.attributes, grid
    return cen.survival.baseline_predictions(*arguments, **outcomes(train), **options), grid


def forest(dataset, train, test, leaf=15):
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    grid, (time, event) = daily_grid(dataset), outcomes(train).values()
    model = RandomSurvivalForest(200, min_samples_leaf=leaf, n_jobs=-1, random_state=0)
    model.fit(train.attributes, Surv.from_arrays(event > 0, time))
    curves = model.predict_survival_function(test.attributes, return_array=True)
    curves = np.hstack([np.ones((len(curves), 1)), curves])
    at_grid = curves[:, np.searchsorted(model.unique_times_, grid, "right")]
    return cen.survival.predictions_from_curves(at_grid), grid


def pycox_mtlr(dataset, train, test, seed=0, dropout=0.5, rate=0.01, epochs=30, width=64):
    import torch
    import torchtuples
    from pycox.models import MTLR

    torch.manual_seed(seed)
    grid = cen.survival.make_time_grid(*outcomes(train).values(), 24, horizon=HORIZONS[dataset])
    transform = MTLR.label_transform(np.append(0, grid))
    sizes = train.attributes.shape[1], [width], len(grid) + 1
    network = torchtuples.practical.MLPVanilla(*sizes, batch_norm=True, dropout=dropout)
    optimizer = torch.optim.Adam(network.parameters(), rate)
    model = MTLR(network, optimizer, duration_index=transform.cuts)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    targets = transform.transform(*outcomes(train).values())
    for _ in range(epochs):
        model.fit(train.attributes, targets, BATCH, 1, verbose=False)
        schedule.step()
    return cen.survival.predictions_from_curves(model.predict_surv(test.attributes)[:, 1:]), grid


def neural(kind, dataset, train, test, seed=0, **changes):
    """`kind` is "CRF", "network-CRF", or a kind of "CEN".

    A CEN that is not recurrent also returns its predictions with the attributes shuffled.
    """
    settings = SimpleNamespace(**SETTINGS[dataset] | CHANGES.get((dataset, kind), {}) | changes)
    keras.utils.set_random_seed(seed)
    seen = outcomes(train)
    grid = cen.survival.make_time_grid(
        *seen.values(), settings.intervals, horizon=HORIZONS[dataset]
    )
    context, attributes = (keras.Input(array.shape[1:]) for array in train.inputs)
    if dataset == "support2":
        h = layers.Dense(settings.width, "relu")(context)
    else:
        h = layers.LSTM(settings.width)(layers.Dropout(0.25)(context))
    h = layers.Dropout(settings.dropout)(layers.BatchNormalization(momentum=0.9)(h))
    if kind == "recurrent CEN":
        h = layers.LSTM(16, return_sequences=True)(layers.RepeatVector(len(grid))(h))
    head = cen.layers.ContextualSurvival(
        grid,
        encoder=settings.encoder if "CEN" in kind else cen.layers.DictionaryEncoder(1),
        smoothness=settings.smoothness,
        explanation_regularizer=keras.regularizers.L2(settings.l2),
    )
    if kind == "network-CRF":
        inputs, output = [context], head(h)
    elif kind == "CRF":
        inputs, output = [attributes], head(attributes)
    else:
        inputs, output = [context, attributes], head(attributes, context=h)
    head.start_from_baseline(**seen)

    def arrays(data):
        return [data.context if tensor is context else data.attributes for tensor in inputs]

    model = keras.Model(inputs, output)
    steps = settings.epochs * -(-len(train) // BATCH)
    rate = keras.optimizers.schedules.CosineDecay(settings.rate, steps)
    model.compile(keras.optimizers.Adam(rate), cen.losses.SurvivalLoss(grid))
    model.fit(arrays(train), train.targets, BATCH, settings.epochs, verbose=0)
    inputs = arrays(test)
    shuffled = [*inputs[:-1], np.random.default_rng(0).permutation(inputs[-1])]
    extra = [model.predict_on_batch(shuffled)] if kind in ("CEN", "lightly penalised CEN") else []
    return model.predict_on_batch(inputs), grid, *extra
