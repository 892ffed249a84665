"""One network and one way of training for each kind of outcome, under each head."""

import dataclasses
import functools
from collections.abc import Callable

import keras
import numpy as np
from keras import layers, ops

import cen
from benchmarks import _common as common
from benchmarks import _experiment as experiment
from cen._families import resolve
from cen._families.hazard import Hazard
from cen._families.mtlr import Mtlr
from cen._linear import global_fit

BATCH, EPOCHS, PATIENCE, INTERVALS = 32, 100, 5, 12
RIDGES = np.geomspace(0.3, 1e-5, 10)


def mlp(context):
    return layers.Dense(64, "relu")(context)


def gru(context):
    return layers.GRU(32)(context)


def letter_mlp(context):
    for _ in range(2):
        context = layers.Dropout(0.3)(layers.Dense(256, "relu")(context))
    return context


class Plain:
    """Numbers or classes. `targets` are the training rows'."""

    def __init__(self, activation, loss, targets):
        self.activation, self.loss, self.family = activation, loss, resolve(activation)
        self.units = int(targets.max()) + 1 if activation == "softmax" else 1
        self.start = self.family.start(self.read(targets))

    def read(self, targets):
        return self.family.check_targets(targets.reshape(len(targets), -1), self.units)

    def contextual(self, attributes, h, **options):
        layer = cen.layers.ContextualDense(self.units, self.activation, **options)
        return layer(attributes, context=h)

    def dense(self, attributes, h):
        """It starts at the base rate, which makes it a stronger peer."""
        start = keras.initializers.Constant(self.start)
        layer = layers.Dense(self.units, self.activation, bias_initializer=start)
        return layer(layers.Concatenate()([h, attributes]))

    def directions(self):
        return [np.eye(self.units)]

    def as_output(self, scores):
        return self.family.predict(scores)

    def losses(self, output, targets):
        """Of each row."""
        targets = np.asarray(targets, "float32").reshape(len(targets), -1)
        return ops.convert_to_numpy(self.loss.call(targets, output.astype("float32")))

    def linear(self, train, held, test):
        """A ridge, and for survival its waves in time, chosen on the held-out rows.

        Returns the test rows' output, and the (attributes, outputs) weights.
        """
        fits, targets = [], self.read(train.targets)
        for directions in self.directions():
            fitted = None
            for ridge in RIDGES:
                options = {"start": fitted, "offset": self.start, "directions": directions}
                fitted = global_fit.fit(self.family, targets, train.attributes, ridge, **options)
                fits.append(fitted @ directions.T)

        def output(weights, data):
            return self.as_output(global_fit.apply(weights, data.attributes) + self.start)

        best = min(fits, key=lambda one: self.losses(output(one, held), held.targets).mean())
        return output(best, test), best[:-1]


class Hazards(Plain):
    layer, loss_kind, family_kind = cen.layers.ContextualHazard, cen.losses.HazardLoss, Hazard

    def __init__(self, targets):
        self.grid = cen.survival.make_time_grid(*targets.T, INTERVALS)
        self.loss, self.family = self.loss_kind(self.grid), self.family_kind(self.grid)
        self.units, self.activation = len(self.grid), None
        self.start = self.family.start(self.read(targets))

    def contextual(self, attributes, h, **options):
        return self.layer(self.grid, **options)(attributes, context=h)

    def directions(self):
        return [self.family.directions(self.start).matrix[:, :waves] for waves in (1, 2, 5)]

    def as_output(self, scores):
        return scores

    def losses(self, output, targets):
        """With each interval as the unit of time, so that no constant dilutes a ratio of losses."""
        hazards = np.exp(output.astype(float)).reshape(len(output), -1)
        return self.family.error(hazards, self.read(targets))


class Intervals(Hazards):
    layer, loss_kind, family_kind = cen.layers.ContextualSurvival, cen.losses.SurvivalLoss, Mtlr
    losses = Plain.losses

    def dense(self, attributes, h):
        start = keras.initializers.Constant(self.as_output(self.start))
        layer = layers.Dense(self.units + 1, "log_softmax", bias_initializer=start)
        return layer(layers.Concatenate()([h, attributes]))

    def as_output(self, scores):
        return self.family.log_probabilities(scores)


class Tags(Plain):
    def __init__(self, targets):
        self.units, self.loss = int(targets.max()) + 1, cen.losses.CRFLoss()

    def contextual(self, attributes, h, **options):
        layer = cen.layers.ContextualCRF(self.units, **options)
        return layer(attributes, context=h, mask=ops.any(attributes > 0, axis=-1))

    def dense(self, attributes, h):
        layer = cen.layers.ContextualCRF(
            self.units, encoder=cen.layers.DictionaryEncoder(1), kernel_initializer="glorot_uniform"
        )
        return layer(layers.Concatenate()([h, attributes]), mask=ops.any(attributes > 0, axis=-1))

    def linear(self, train, held, test):
        def fit(c2):
            penalty, pixels = keras.regularizers.L2(c2 / len(train)), input_like(train.attributes)
            light = keras.regularizers.L2(0.1 / len(train))
            options = {"kernel_regularizer": penalty, "transition_regularizer": light}
            chains = self.contextual(
                pixels, None, encoder=cen.layers.DictionaryEncoder(1), **options
            )
            model = keras.Model(pixels, chains)
            return experiment.train(
                model, train.attributes, train.targets, 40, 0.06, 128, self.loss
            )

        def error(model):
            return self.losses(model.predict_on_batch(held.attributes), held.targets).mean()

        return min(map(fit, (1.0, 3.0, 10.0)), key=error).predict_on_batch(test.attributes), None


def numbers(targets):
    return Plain("linear", keras.losses.MeanSquaredError(), targets)


def yes_or_no(targets):
    return Plain("sigmoid", keras.losses.BinaryCrossentropy(), targets)


def classes(targets):
    return Plain("softmax", keras.losses.SparseCategoricalCrossentropy(), targets)


def input_like(array):
    return keras.Input(array.shape[1:])


@dataclasses.dataclass(frozen=True)
class Task:
    load: Callable  # () -> the training and the test Rows
    outcome: Callable  # the training targets -> an object like `Plain`
    network: Callable = mlp


def build(outcome, network, head, shapes):
    context, attributes = map(keras.Input, shapes)
    h = network(context)
    if head == "Dense":
        output = outcome.dense(attributes, h)
    else:
        output = outcome.contextual(attributes, h, attributes_first=head == "default")
    return keras.Model([context, attributes], output)


@functools.lru_cache(maxsize=3)
def compiled(outcome, network, head, shapes):
    """Compiling takes longer than most fits, so they share a model."""
    model = build(outcome, network, head, shapes)
    model.compile("adam", outcome.loss, jit_compile=not common.options.quick)
    model.optimizer.build(model.trainable_variables)
    return model


def fit(outcome, network, head, train, held, rate, seed):
    """`head` is "Dense", "default" or "paper". Training stops on the held-out rows' loss.

    The model that it returns lasts until the next call.
    """
    arguments = outcome, network, head, tuple(one.shape[1:] for one in train.inputs)
    model = compiled(*arguments)
    keras.utils.set_random_seed(seed)
    for variable, fresh in zip(model.variables, build(*arguments).variables, strict=True):
        variable.assign(fresh)
    for variable in model.optimizer.variables:
        variable.assign(np.zeros(variable.shape))
    model.optimizer.learning_rate = rate
    stop = keras.callbacks.EarlyStopping(patience=PATIENCE, restore_best_weights=True)
    model.fit(
        train.inputs,
        train.targets,
        BATCH,
        1 if common.options.quick else EPOCHS,
        verbose=0,
        callbacks=[stop],
        validation_data=(held.inputs, held.targets),
        validation_batch_size=len(held),
    )
    return model
