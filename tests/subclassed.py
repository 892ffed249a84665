"""A user's model that builds its layers in code, so that no stored config names their form."""

import keras

import cen


@keras.saving.register_keras_serializable(package="tests")
class Tagger(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        limit = cen.constraints.AtomConstraint(signs={0: [1, -1, 0]})
        self.head = cen.layers.ContextualCRF(3, kernel_constraint=limit, kernel_regularizer="l2")

    def call(self, inputs):
        return self.head(inputs[1], context=inputs[0])
