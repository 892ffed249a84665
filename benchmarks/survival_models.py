"""The survival models of benchmarks/survival.py. Each returns predictions and their time grid."""

import keras
import numpy as np
from keras import layers

import cen

# Chosen by `python benchmarks/survival.py tune`, on validation rows.
SETTINGS = {
    "support2": {"l2": 0.03, "smoothness": 3.0, "dropout": 0.5, "rate": 0.003, "intervals": 24},
    "physionet": {"l2": 0.03, "smoothness": 3.0, "dropout": 0.5, "rate": 0.003, "intervals": 12},
}
HORIZONS = {"support2": 1092, "physionet": 60}


def outcomes(data):
    return {"time": data.targets[:, 0], "event": data.targets[:, 1]}


def split(train, seed):
    order = np.random.default_rng(seed).permutation(len(train))
    return train[order[len(order) // 7 :]], train[order[: len(order) // 7]]


def daily_grid(dataset):
    return np.arange(1.0, HORIZONS[dataset] + 1)


def classical(method, dataset, train, test, **options):
    grid = daily_grid(dataset)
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


def pycox_mtlr(dataset, train, test, seed=0, dropout=0.5, rate=0.003):
    import torch
    import torchtuples
    from pycox.models import MTLR

    torch.manual_seed(seed)
    grid = cen.survival.make_time_grid(*outcomes(train).values(), 24, horizon=HORIZONS[dataset])
    transform = MTLR.label_transform(np.append(0, grid))
    fit, validation = (
        (part.attributes, transform.transform(*outcomes(part).values()))
        for part in split(train, seed)
    )
    network = torchtuples.practical.MLPVanilla(fit[0].shape[1], [64], len(grid) + 1, True, dropout)
    model = MTLR(network, torchtuples.optim.Adam(rate), duration_index=transform.cuts)
    stop = torchtuples.callbacks.EarlyStopping(patience=10, file_path=f"output/mtlr-{seed}.pt")
    model.fit(*fit, 128, 200, [stop], verbose=False, val_data=validation)
    curves = model.predict_surv(test.attributes)[:, 1:]
    return cen.survival.predictions_from_curves(curves), grid


def neural(kind, dataset, train, test, seed=0, **changes):
    """`kind` is "CRF", "network-CRF", "CEN" or "recurrent CEN"."""
    settings = SETTINGS[dataset] | changes
    keras.utils.set_random_seed(seed)
    grid = cen.survival.make_time_grid(
        *outcomes(train).values(), settings["intervals"], horizon=HORIZONS[dataset]
    )
    context, attributes = (
        keras.Input(train.context.shape[1:]),
        keras.Input(train.attributes.shape[1:]),
    )
    if dataset == "support2":
        h = layers.Dense(64, "relu")(context)
    else:
        h = layers.LSTM(32)(layers.Dropout(0.25)(context))
    h = layers.Dropout(settings["dropout"])(h)
    if kind == "recurrent CEN":
        h = layers.LSTM(16, return_sequences=True)(layers.RepeatVector(len(grid))(h))
    head = cen.layers.ContextualSurvival(
        grid,
        encoder=cen.layers.DictionaryEncoder(16 if "CEN" in kind else 1),
        smoothness=settings["smoothness"],
        explanation_regularizer=keras.regularizers.L2(settings["l2"]),
    )
    if kind == "network-CRF":
        inputs, output = [context], head(h)
    elif kind == "CRF":
        inputs, output = [attributes], head(attributes)
    else:
        inputs, output = [context, attributes], head(attributes, context=h)

    def arrays(data):
        return [data.context if tensor is context else data.attributes for tensor in inputs]

    model, (fit, validation) = keras.Model(inputs, output), split(train, seed)
    model.compile(keras.optimizers.Adam(settings["rate"]), cen.losses.SurvivalLoss(grid))
    model.fit(
        arrays(fit),
        fit.targets,
        validation_data=(arrays(validation), validation.targets),
        batch_size=128,
        epochs=200,
        callbacks=[
            keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=3),
            keras.callbacks.EarlyStopping(patience=8, restore_best_weights=True),
        ],
        verbose=0,
    )
    return model.predict_on_batch(arrays(test)), grid
