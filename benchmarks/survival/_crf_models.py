"""The models of survival.crf. Each returns a function that predicts, and its grid."""

import dataclasses

import keras
import numpy as np
from keras import layers

import cen

HORIZONS, INTERVALS = {"support2": 1092, "physionet": 60}, {"support2": 24, "physionet": 12}


def outcomes(data):
    return {"time": data.targets[:, 0], "event": data.targets[:, 1]}


def shuffled(data):
    return dataclasses.replace(
        data, attributes=np.random.default_rng(0).permutation(data.attributes)
    )


def classical(method, dataset, train, held, penalty):
    grid = np.arange(1.0, HORIZONS[dataset] + 1)

    def predict(data):
        arguments = method, train.attributes, data.attributes, grid
        return cen.survival.baseline_predictions(*arguments, **outcomes(train), penalizer=penalty)

    return predict, grid


def neural(kind, dataset, train, held, penalty):
    """`kind` is "CRF", "network-CRF", "CEN" or "recurrent CEN"."""
    keras.utils.set_random_seed(0)
    seen = outcomes(train)
    grid = cen.survival.make_time_grid(
        *seen.values(), INTERVALS[dataset], horizon=HORIZONS[dataset]
    )
    context, attributes = (keras.Input(array.shape[1:]) for array in train.inputs)
    h = (layers.Dense(32, "relu") if dataset == "support2" else layers.LSTM(32))(context)
    h = layers.Dropout(0.5)(layers.BatchNormalization(momentum=0.9)(h))
    if kind == "recurrent CEN":
        h = layers.LSTM(16, return_sequences=True)(layers.RepeatVector(len(grid))(h))
    head = cen.layers.ContextualSurvival(
        grid,
        encoder="dictionary" if "CEN" in kind else cen.layers.DictionaryEncoder(1),
        attributes_first=False,
        smoothness=10 * penalty,
        explanation_regularizer=keras.regularizers.L2(penalty),
    )
    output = head(h if kind == "network-CRF" else attributes, context=h if "CEN" in kind else None)
    head.start_from_baseline(**seen)
    model, loss = keras.Model([context, attributes], output), cen.losses.SurvivalLoss(grid)
    model.compile(keras.optimizers.Adam(0.003), loss, metrics=[loss])
    stop = keras.callbacks.EarlyStopping(
        "val_survival_loss", patience=3, mode="min", restore_best_weights=True
    )
    validation = held.inputs, held.targets
    model.fit(train.inputs, train.targets, 256, 40, 0, [stop], validation_data=validation)
    return lambda data: model.predict_on_batch(data.inputs), grid
