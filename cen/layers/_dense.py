"""The contextual counterpart of `keras.layers.Dense`."""

from typing import Any

import keras

from cen import _checks
from cen._families import REGISTERED, Family
from cen._families.opaque import Opaque
from cen._types import Identifier, Shape, Tensor
from cen.layers._base import ContextualLayer
from cen.layers._encoders import Encoder
from cen.layers._forward import Forward
from cen.layers._masking import AttachMask
from cen.layers._validation import check_outputs, shape_offset


@keras.saving.register_keras_serializable(package="cen")
class ContextualDense(ContextualLayer):
    """A Dense layer whose weights are produced, row by row, from a context.

        score = intercept + (global weights + change(context)) . attributes + own(context)

    The attributes get credit first. A weight changes with the context only where the data show it,
    and what the context adds by itself is a line of the explanation.

    Call it as `layer(attributes, context=h)`. Without `context` the attributes are their own
    context. `cen.explain` returns the weights that each row was given. The layer computes and
    returns float32 under mixed precision, which keeps those explanations exact.

    Args:
        units: The number of outputs.
        activation: As in Dense: none for regression, `"sigmoid"` for binary or multi-label
            targets, `"softmax"` or `"log_softmax"` for classes.
        encoder: `"dictionary"`, `"deterministic"`, `"additive"`, `"mixture"`, `"variational"`, or
            an encoder.
        attributes_first: False gives the paper's form, in which every weight follows the context
            freely, and the context has no part of its own. A mixture and a lone atom always have
            that form.
        use_bias: Whether there is an intercept, and the context's own part.
        kernel_initializer: As for a Dense kernel: for the global weights of the standardised
            attributes, or in the paper's form for each atom. By default, normal with a standard
            deviation of 0.01.
        bias_initializer: For the intercept, and for each atom's bias.
        kernel_regularizer: A Keras regulariser for the atoms.
        bias_regularizer: A Keras regulariser for the atoms' biases.
        kernel_constraint: A Keras constraint or a `cen.constraints.AtomConstraint` for the atoms.
        explanation_regularizer: A Keras regulariser for the generated weights, averaged over rows.
        entropy_regularizer: One or a list of the penalties in `cen.regularizers`.

    Shapes:
        attributes: (rows, d), which may be sparse, or (rows, steps, d), which may be masked.
        context: (rows, h), or (rows, steps, h) if the attributes have steps.
        offset: Optional, and added to the scores: (rows,), (rows, units) or the output's shape.
        output: (rows, units) or (rows, steps, units).

    Example:
        ```python
        image, survey = keras.Input((28, 28)), keras.Input((20,))
        h = keras.layers.Dense(64, "relu")(keras.layers.Flatten()(image))
        poor = cen.layers.ContextualDense(1, "sigmoid")(survey, context=h)
        model = keras.Model([image, survey], poor)
        ```

    Reference: Al-Shedivat 2021, sections 7.4.1 and 7.4.2.
    """

    def __init__(
        self,
        units: int,
        activation: Identifier = None,
        *,
        encoder: str | Encoder = "dictionary",
        attributes_first: bool = True,
        use_bias: bool = True,
        kernel_initializer: Identifier = None,
        bias_initializer: Identifier = "zeros",
        kernel_regularizer: Identifier = None,
        bias_regularizer: Identifier = None,
        kernel_constraint: Identifier = None,
        explanation_regularizer: Identifier = None,
        entropy_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        activation = keras.activations.get(activation)
        super().__init__(
            family_of(activation),
            encoder=encoder,
            attributes_first=attributes_first,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
            kernel_constraint=kernel_constraint,
            explanation_regularizer=explanation_regularizer,
            entropy_regularizer=entropy_regularizer,
            **kwargs,
        )
        self.units = self._num_outputs = _checks.integer("units", units)
        self.activation, self._attach_mask = activation, AttachMask()
        check_outputs(self._family, self.encoder._traits, self.units)

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        if len(attributes_shape) > 3:
            raise ValueError(
                "`attributes` must be (rows, attributes) or (rows, steps, attributes). Flatten an "
                f"image first. Received shape {attributes_shape}"
            )
        if len(context_shape) > len(attributes_shape):
            raise ValueError(
                "`context` must be one vector for each row, or for each step if the attributes "
                "have steps. Pool or flatten it first, for example with `keras.layers.Flatten()`. "
                f"Received context of shape {context_shape} and attributes of {attributes_shape}"
            )

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (*attributes_shape[:-1], self.units)

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        return Forward(activation=self.activation, **fields)

    def _shape_offset(self, offset: Tensor, forward: Forward) -> Tensor:
        return shape_offset(offset, (*forward.attributes.shape[:-1], self.units), self.dtype)

    def _output(self, forward: Forward) -> Tensor:
        output = forward.output()
        return output if forward.mask is None else self._attach_mask(output, mask=forward.mask)


def family_of(activation: Identifier) -> Family:
    known = (family for family in REGISTERED.values() if activation in family.activations)
    return next(known, Opaque(activation=activation))
