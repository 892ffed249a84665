"""A linear model for each word, patch or time step, and their sum."""

from typing import Any, Self

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._types import Array, Identifier, Shape, Tensor
from cen.explanations._linear_parts import LinearParts
from cen.explanations._pooled_parts import PooledParts, WordParts
from cen.inputs import _geometry
from cen.layers import _validation
from cen.layers._base import ContextualLayer
from cen.layers._dense import family_of
from cen.layers._encoders import DictionaryEncoder, Encoder
from cen.layers._forward import Forward
from cen.layers._masking import zero_padding
from cen.layers._penalties.entropy import ConditionalEntropy
from cen.layers._pooled_forward import PooledForward, WordForward

_POWERS = {"sum": 0.0, "sqrt": 0.5, "mean": 1.0}


@keras.saving.register_keras_serializable(package="cen")
class ContextualPooling(ContextualLayer):
    """Gives each place its own linear model, and pools the places' scores into one prediction.

    A place is a token, an image patch or a time step. Its model comes from the context at that
    place, and `Explanation.evidence` holds what it adds to the score. Let that context see only a
    small neighbourhood: then no weight can know the whole row's answer, and taking a place out
    lowers the score by about its evidence.

    Args:
        units: The number of outputs.
        activation: As in `ContextualDense`.
        vocabulary_size: If the attributes are token ids, how many there are.
        padding_id: The id that pads. By default, a Keras mask on the ids says where the padding is,
            and without one it is id 0.
        pooling: What the sum over places is divided by: the square root of their number
            (`"sqrt"`), nothing (`"sum"`), or their number (`"mean"`).
        encoder: As in `ContextualDense`, but no mixture. By default, a dictionary of four atoms.
        place_bias: Whether a place also gets a bias that is linear in its context. That lets a
            place speak for its neighbourhood, as a patch of an image must.
        **kwargs: `use_bias`, the initialisers, the regularisers and `kernel_constraint`, as in
            `ContextualDense`. `ConditionalEntropy` is refused.

    Shapes:
        attributes: (rows, steps) ids; (rows, steps, d), which may be masked; or
            (rows, height, width, d).
        context: The same places, with its own last axis.
        offset: Optional, and added to the scores: (rows,) or (rows, units).
        output: (rows, units).

    Example:
        ```python
        tokens = keras.Input((400,), dtype="int32")
        is_word = keras.ops.cast(tokens[..., None] != 0, "float32")
        h = keras.layers.Embedding(20_000, 32)(tokens) * is_word  # no word sees the padding
        h = keras.layers.Conv1D(64, 3, padding="same", activation="relu")(h)
        y = cen.layers.ContextualPooling(2, "softmax", vocabulary_size=20_000)(tokens, context=h)
        ```
    """

    def __init__(
        self,
        units: int,
        activation: Identifier = None,
        *,
        vocabulary_size: int | None = None,
        padding_id: int | None = None,
        pooling: str = "sqrt",
        encoder: str | Encoder | None = None,
        place_bias: bool = False,
        **kwargs: Any,
    ) -> None:
        activation = keras.activations.get(activation)
        if encoder is None:
            encoder = DictionaryEncoder(4, balance=0)
        if kwargs.pop("attributes_first", False):
            raise ValueError(
                "ContextualPooling has no global weights. Leave out `attributes_first`."
            )
        super().__init__(family_of(activation), encoder=encoder, attributes_first=False, **kwargs)
        self.units = self._num_outputs = _checks.integer("units", units)
        self.activation = activation
        self.pooling = _checks.choice("pooling", pooling, _POWERS)
        self.place_bias = bool(place_bias)
        self.vocabulary_size = _checks.optional_integer("vocabulary_size", vocabulary_size, 2)
        self.padding_id = _checks.optional_integer("padding_id", padding_id, 0)
        if self.encoder._traits.mixes_predictions:
            raise ValueError(
                "A mixture averages predictions, so places' evidence would not add up to the "
                "score. Use DictionaryEncoder."
            )
        if any(isinstance(one, ConditionalEntropy) for one in self.entropy_regularizer):
            raise ValueError(
                "ConditionalEntropy needs one set of weights for each prediction. With "
                "ContextualPooling, keep the answer out of the weights by a narrow context."
            )
        _validation.check_outputs(self._family, self.encoder._traits, self.units)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Rebuilds a stored layer. In one that does not say, id 0 pads whatever the mask."""
        return super().from_config({"padding_id": 0} | config)

    def _vector_shape(self, attributes_shape: Shape) -> Any:
        if self.vocabulary_size is None:
            return attributes_shape
        return (*attributes_shape, self.vocabulary_size)

    def _check_shapes(self, attributes_shape: Shape, context_shape: Shape) -> None:
        rank = len(self._vector_shape(attributes_shape))
        if rank not in ((3,) if self.vocabulary_size else (3, 4)):
            raise ValueError(
                "`attributes` must be (rows, steps) ids, with `vocabulary_size`; or, without it, "
                "(rows, steps, d) or (rows, height, width, d). Received shape "
                f"{tuple(attributes_shape)} and vocabulary_size={self.vocabulary_size}"
            )
        if len(context_shape) != rank:
            raise ValueError(
                "`context` needs a vector for each place, such as the output of a convolution with "
                f'`padding="same"`. Received context of shape {tuple(context_shape)} and '
                f"attributes of {tuple(attributes_shape)}"
            )
        super()._check_shapes(attributes_shape, context_shape)

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        self.row_bias = self.place_kernel = None
        if self.use_bias:
            self.row_bias = self.add_weight((self.units,), self.bias_initializer, name="row_bias")
        if self.place_bias:
            shape = (self.encoder._context_width, self.units)
            self.place_kernel = self.add_weight(shape, "zeros", name="place_kernel")

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        return (attributes_shape[0], self.units)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None

    def _as_vectors(self, attributes: Tensor) -> Tensor:
        return attributes if self.vocabulary_size is None else ops.expand_dims(attributes, -1)

    def _own_mask(self, attributes: Tensor, is_masked: bool) -> Tensor | None:
        if self.vocabulary_size is None or (is_masked and self.padding_id is None):
            return None
        return ops.not_equal(_backend.densify(attributes)[..., 0], self.padding_id or 0)

    def _encode(self, attributes: Tensor, context: Tensor, mask: Tensor, training: bool) -> Forward:
        attributes = _backend.densify(attributes)
        if self.vocabulary_size is None and context is not None:  # padding may hold even NaN
            context = zero_padding(context, mask)
        return super()._encode(zero_padding(attributes, mask), context, mask, training)

    def _shape_offset(self, offset: Tensor, forward: Forward) -> Tensor:
        return _validation.shape_offset(offset, (forward.codes.shape[0], self.units), self.dtype)

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        bias = ops.zeros(self.units, self.dtype) if self.row_bias is None else self.row_bias
        fields |= {"activation": self.activation, "power": _POWERS[self.pooling]}
        fields |= {"row_bias": bias, "place_kernel": self.place_kernel}
        if self.vocabulary_size is None:
            return PooledForward(**fields)
        return WordForward(kernel=self.kernel, gains=ops.convert_to_tensor(self._gains()), **fields)

    def _gains(self) -> Array:
        """(atoms, 1): a word's atoms are its row of the kernel times these. Saved files need them.

        A word is updated only in the batches that hold it, so unscaled weights would learn too
        slowly. And since Adam moves all atoms alike, graded gains make them stronger and weaker
        copies of one model, so the context learns emphasis once, for all words.
        """
        count = self.encoder._num_codes
        if count > 1 and self.encoder._traits.is_convex:
            return np.geomspace(1, 30, count, dtype=self.dtype)[:, None]
        return np.append(np.ones(count - 1), 10).astype(self.dtype)[:, None]

    def _kernel_for(self, fields: dict[str, Any]) -> Array:
        kernel = _backend.view(self.kernel)
        if self.vocabulary_size is None:
            return kernel
        ids = fields["attributes"][..., 0]
        is_bad = ~((ids >= 0) & (ids < self.vocabulary_size) & (ids == ids.round()))
        if is_bad.any():
            raise ValueError(
                f"Token ids must be whole numbers from 0 to {self.vocabulary_size - 1}. Received "
                f"{_checks.listing(np.unique(ids[is_bad]))}. Raise `vocabulary_size`, or map "
                "unknown words to one id."
            )
        fields["attributes"] = ids.astype("int32")
        fields["known_ids"] = np.unique(fields["attributes"])
        return kernel[fields["known_ids"]] * self._gains().repeat(self.units)

    def _parts(self, table: Array | None, **fields: Any) -> LinearParts:
        if self.vocabulary_size is None:
            frame = _geometry.frame_of(self) if fields["is_place"].ndim == 3 else _geometry.WHOLE
            return PooledParts(power=_POWERS[self.pooling], frame=frame, **fields)
        return WordParts(
            power=_POWERS[self.pooling], vocabulary_size=self.vocabulary_size, **fields
        )
