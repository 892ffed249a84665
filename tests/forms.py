"""The cases of the contract suite. A new layer joins the suite by adding its forms here."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from helpers import ENCODERS, FREE, enumerate_chain, make_encoder, normal, numpy, scramble
from scipy import special

import cen
from cen.explanations._explanation import parts_of

ROWS, STEPS, WIDTH, FEATURES, OUTPUTS = 6, 4, 5, 2, 3


@dataclasses.dataclass
class Form:
    layer: Callable  # (encoder, **options) -> layer
    loss: Callable
    targets: np.ndarray
    rebuild: Callable  # an exact Explanation -> the predictions that it implies
    attribute_axes: tuple = ()
    context_axes: tuple = ()
    read: Callable = np.asarray  # the model's output -> predictions comparable with `rebuild`
    encoders: tuple = ENCODERS
    has_distribution: bool = True
    has_ids: bool = False

    @property
    def inputs(self):
        attributes = normal(ROWS, *self.attribute_axes, WIDTH)
        if self.has_ids:
            attributes = 1 + np.arange(ROWS * STEPS, dtype="int32").reshape(ROWS, STEPS) % (
                WIDTH - 1
            )
        if len(self.attribute_axes) == 1:
            attributes[1, 2:] = attributes[2, 0] = attributes[3] = 0  # padding
        return [normal(ROWS, *self.context_axes, FEATURES), attributes]

    def model(self, encoder, **options):
        context = keras.Input((*self.context_axes, FEATURES))
        attributes = keras.Input((*self.attribute_axes, WIDTH))
        if self.has_ids:
            attributes = keras.Input(self.attribute_axes, dtype="int32")
        h = keras.layers.Dropout(0.1)(keras.layers.Dense(4, "tanh")(context))
        masked = keras.layers.Masking()(attributes) if len(attributes.shape) == 3 else attributes
        output = self.layer(make_encoder(encoder), name="head", **options)(masked, context=h)
        model = scramble(keras.Model([context, attributes], output))
        model.compile("adam", self.loss())
        return model

    def penalties(self, encoder):
        """Every penalty that the layer and encoder allow."""
        entropy = [] if encoder in FREE else [cen.regularizers.AttentionEntropy(0.1)]
        if self.has_distribution:
            entropy += [
                cen.regularizers.ConditionalEntropy(0.2, estimator=name, num_samples=3)
                for name in ("auto", "perturb")
            ]
        return {
            "kernel_regularizer": keras.regularizers.L1L2(0.01, 0.02),
            "bias_regularizer": "l2",
            "explanation_regularizer": "l1",
            "entropy_regularizer": entropy,
        }


def dense(activation):
    return lambda encoder, **options: cen.layers.ContextualDense(
        OUTPUTS, activation, encoder=encoder, **options
    )


def pooling(activation, **fixed):
    return lambda encoder, **options: cen.layers.ContextualPooling(
        OUTPUTS, activation, encoder=encoder, **fixed, **options
    )


def pooled(activation, axes, has_ids=False, **options):
    return Form(
        pooling(activation, **options),
        keras.losses.MeanSquaredError,
        normal(ROWS, OUTPUTS),
        softmax if activation else lambda explanation: explanation.scores,
        attribute_axes=axes,
        context_axes=axes,
        encoders=NO_MIXTURE,
        has_distribution=False,
        has_ids=has_ids,
    )


def classes(*shape):
    return np.random.default_rng(0).integers(OUTPUTS, size=shape)


def softmax(explanation):
    return special.softmax(explanation.scores, axis=-1)


def survival(encoder, **options):
    return cen.layers.ContextualSurvival(GRID, encoder=encoder, time_unit="days", **options)


def outcome_probabilities(explanation):
    return special.softmax(np.pad(explanation.cumulative().scores, ((0, 0), (0, 1))), axis=1)


def hazards(**fixed):
    return Form(
        lambda encoder, **options: cen.layers.ContextualHazard(
            GRID, encoder=encoder, **fixed, **options
        ),
        lambda: cen.losses.HazardLoss(GRID),
        cen.survival.make_hazard_targets(
            time=[0.5, 1, 2, 3, 4, 5],
            event=np.array([1, 0, 2, 0, 3, 1]).clip(0, fixed["num_causes"]),
            entry=[0, 0, 1, 0, 0.5, 0],
        ),
        lambda explanation: np.exp(parts_of(explanation).family.logs(explanation.scores)),
        read=lambda output: np.exp(output).reshape(len(output), -1),
        has_distribution=False,
    )


def crf(encoder, **options):
    return cen.layers.ContextualCRF(OUTPUTS, encoder=encoder, **options)


def tag_probabilities(explanation):
    rows = zip(explanation.scores, explanation.transitions, explanation.mask, strict=True)
    return np.stack([enumerate_chain(*row).marginals for row in rows])


def decode_marginals(output):
    return numpy(cen.layers.CRFDecoder("marginals")(output))


GRID = [1, 2.5, 4]
OUTCOMES = cen.survival.make_targets(time=[0, 1, 2, 3, 4, 5], event=[1, 0, 1, 0, 1, 1])
NO_MIXTURE = tuple(name for name in ENCODERS if name != "mixture")
FORMS = {
    "regression": Form(
        dense(None),
        keras.losses.MeanSquaredError,
        normal(ROWS, OUTPUTS),
        lambda explanation: explanation.scores,
        encoders=NO_MIXTURE,
        has_distribution=False,
    ),
    "multilabel": Form(
        dense("sigmoid"),
        keras.losses.BinaryCrossentropy,
        (normal(ROWS, OUTPUTS) > 0).astype("float32"),
        lambda explanation: special.expit(explanation.scores),
    ),
    "multiclass": Form(
        dense("log_softmax"),
        lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        classes(ROWS),
        softmax,
        read=np.exp,
    ),
    "steps": Form(
        dense("softmax"),
        keras.losses.SparseCategoricalCrossentropy,
        classes(ROWS, STEPS),
        softmax,
        attribute_axes=(STEPS,),
    ),
    "steps_each": Form(
        dense("softmax"),
        keras.losses.SparseCategoricalCrossentropy,
        classes(ROWS, STEPS),
        softmax,
        attribute_axes=(STEPS,),
        context_axes=(STEPS,),
    ),
    "survival": Form(
        survival,
        lambda: cen.losses.SurvivalLoss(GRID),
        OUTCOMES,
        outcome_probabilities,
        read=np.exp,
    ),
    "survival_each": Form(
        survival,
        lambda: cen.losses.SurvivalLoss(GRID),
        OUTCOMES,
        outcome_probabilities,
        context_axes=(len(GRID),),
        read=np.exp,
        encoders=NO_MIXTURE,
    ),
    "chain": Form(
        crf,
        cen.losses.CRFLoss,
        classes(ROWS, STEPS),
        tag_probabilities,
        attribute_axes=(STEPS,),
        read=decode_marginals,
    ),
    "chain_each": Form(
        crf,
        cen.losses.CRFLoss,
        classes(ROWS, STEPS),
        tag_probabilities,
        attribute_axes=(STEPS,),
        context_axes=(STEPS,),
        read=decode_marginals,
        encoders=NO_MIXTURE,
    ),
    "words": pooled(None, (STEPS,), True, vocabulary_size=WIDTH),
    "pooled_steps": pooled("softmax", (STEPS,), pooling="mean"),
    "patches": pooled(None, (2, 3), pooling="sum", place_bias=True),
    "hazards": hazards(num_causes=2, time_knots=2),
    "proportional": hazards(num_causes=3, proportional=True),
}
CASES = [(name, encoder) for name, form in FORMS.items() for encoder in form.encoders]
