"""Sequence labelling with a linear-chain CRF that the context generates."""

from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._types import Shape, Tensor
from cen.explanations import _chain, _packed
from cen.explanations._packed import Chains
from cen.layers._base import ContextualLayer, Pass, copy_to_numpy
from cen.layers._encoders import Encoder
from cen.layers._masking import zero_padding
from cen.layers._transitions import check_allowed


@keras.saving.register_keras_serializable(package="cen")
class ContextualCRF(ContextualLayer):
    """A linear-chain CRF over per-step attributes, whose weights come from a context.

    Train it with `cen.losses.CRFLoss`, and read tags with `CRFDecoder`. With
    `DictionaryEncoder(1)` it is a plain CRF.

    Args:
        num_tags: The number of tags.
        encoder: As in `ContextualDense`. A mixture needs one context for each sequence.
        allowed_transitions: A boolean (from, to) matrix, or the result of `bio_transitions`. A
            matrix one larger on each side also says, in its last row, which tags may start a
            sequence, and in its last column, which may end one.
        transition_regularizer: A Keras regulariser for the transitions.
        **kwargs: `use_bias`, the initialisers, the regularisers and `kernel_constraint`, as in
            `ContextualDense`. They act on the attributes' weights and the bias. `use_bias` also
            gives each tag a score for starting and for ending a sequence.

    Shapes:
        attributes: (rows, steps, d), which may be masked.
        context: (rows, h), and each atom has its own transitions; or (rows, steps, h), and the
            weights vary by step while the transitions are shared.
        output: one opaque tensor, for `CRFLoss`, `CRFAccuracy` and `CRFDecoder`.

    Example:
        ```python
        chains = cen.layers.ContextualCRF(17)(word_features, context=bilstm_states)
        model = keras.Model(inputs, chains)
        model.compile("adam", cen.losses.CRFLoss(), metrics=[cen.metrics.CRFAccuracy()])
        tagger = keras.Model(inputs, cen.layers.CRFDecoder()(chains))
        ```

    Reference: Al-Shedivat 2021, Eq. 7.7 to 7.9.
    """

    def __init__(
        self,
        num_tags: int,
        *,
        encoder: str | Encoder = "dictionary",
        allowed_transitions: Any = None,
        transition_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder=encoder, **kwargs)
        self.num_tags = _checks.integer("num_tags", num_tags, minimum=2)
        self.allowed_transitions = check_allowed(allowed_transitions, self.num_tags)
        self.transition_regularizer = keras.regularizers.get(transition_regularizer)
        self._refuse_one_sign_for_all_classes()

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        if len(attributes_shape) != 3:
            raise ValueError(
                f"`attributes` must be (rows, steps, attributes). Received shape {attributes_shape}"
            )
        if len(context_shape) > 3:
            raise ValueError(
                "`context` must be (rows, features) or (rows, steps, features). Pool or flatten it "
                f"first. Received shape {context_shape}"
            )
        if len(context_shape) == 3 and self.encoder._kind == "mixture":
            raise ValueError(
                "A mixture of chains needs one context for each sequence, (rows, features). Pool "
                f"the context, or use DictionaryEncoder. Received shape {context_shape}"
            )

    def _outputs_per_atom(self, context_shape: Shape) -> int:
        return self.num_tags

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        count = 1 if self._context_rank == 3 else self.encoder._num_codes
        self.transitions = self.add_weight(
            (count, self.num_tags, self.num_tags),
            "zeros",
            regularizer=self.transition_regularizer,
            name="transitions",
        )
        self.boundaries = None  # the scores for starting and for ending
        if self.use_bias:
            self.boundaries = self.add_weight((count, 2, self.num_tags), "zeros", name="boundaries")

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        rows, steps, _ = attributes_shape
        experts = self.encoder._num_codes if self.encoder._kind == "mixture" else 1
        return (rows, steps and steps + self.num_tags, experts, self.num_tags + 1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None  # the padding travels inside the output

    def _encode(
        self, attributes: Tensor, context: Tensor, real: Tensor | None, training: bool
    ) -> Pass:
        attributes = _backend.densify(attributes)
        if real is None:
            real = ops.ones_like(attributes[..., 0], dtype="bool")
        # Padding may hold anything, even NaN.
        context = zero_padding(context, real) if len(context.shape) == 3 else context
        return super()._encode(zero_padding(attributes, real), context, real, training)

    def _for_each_row(self, table: Tensor, state: Pass) -> Tensor:
        """Combines the atoms' transitions or boundaries: (rows, experts, n, tags)."""
        if self._context_rank == 3 or self.encoder._kind == "mixture":
            return ops.zeros_like(state.codes[:, :1, :1, None]) + table
        return ops.einsum("bek,knu->benu", state.codes, table)

    def _bias(self, state: Pass) -> Tensor:
        if self.boundaries is None:
            return super()._bias(state)
        ends = ops.cast(ops.stack(_chain.end_steps(state.real), axis=-1), self.dtype)
        extra = ops.einsum("btn,benu->bteu", ends, self._for_each_row(self.boundaries, state))
        return super()._bias(state) + (extra if self.encoder._kind == "mixture" else extra[:, :, 0])

    def _chains(self, scores: Tensor, state: Pass) -> Chains:
        is_mixture = self.encoder._kind == "mixture"
        scores = scores if is_mixture else ops.expand_dims(scores, 2)
        transitions = self._for_each_row(self.transitions, state)
        if self.allowed_transitions is not None:
            allowed = ops.convert_to_tensor(self.allowed_transitions)
            transitions = ops.where(allowed[:-1, :-1], transitions, _chain.FORBIDDEN)
            first, last = (end[..., None, None] for end in _chain.end_steps(state.real))
            barred = (first & ~allowed[-1, :-1]) | (last & ~allowed[:-1, -1])
            scores = ops.where(barred, _chain.FORBIDDEN, scores)
        log_gate = state.log_codes[:, 0] if is_mixture else ops.zeros_like(transitions[..., 0, 0])
        return Chains(zero_padding(scores, state.real), transitions, log_gate, state.real)

    def _predict(self, scores: Tensor, state: Pass) -> Tensor:
        return self._chains(scores, state).pack()

    def _probabilities(self, scores: Tensor, state: Pass) -> Tensor:
        if len(scores.shape) == 3 + (self.encoder._kind == "mixture"):
            return ops.expand_dims(self._chains(scores, state).marginals(), -2)
        # Several versions of the batch run as one large batch.
        count = scores.shape[0]
        repeated = {
            name: ops.tile(value, (count, *[1] * (len(value.shape) - 1)))
            for name in ("codes", "log_codes", "real")
            if (value := getattr(state, name)) is not None
        }
        flat = ops.reshape(scores, (-1, *ops.shape(scores)[2:]))
        result = self._probabilities(flat, state._replace(**repeated))
        return ops.reshape(result, (count, -1, *ops.shape(result)[1:]))

    def _describe(self) -> dict[str, Any]:
        allowed = self.allowed_transitions
        return {
            "family": "chain",
            "link": "chain",
            "transition_atoms": copy_to_numpy(self.transitions),
            "boundary_atoms": None if self.boundaries is None else copy_to_numpy(self.boundaries),
            "allowed": None if allowed is None else np.array(allowed),
        }

    def get_config(self) -> dict[str, Any]:
        allowed = self.allowed_transitions
        return {
            **super().get_config(),
            "num_tags": self.num_tags,
            "allowed_transitions": None if allowed is None else allowed.tolist(),
            "transition_regularizer": keras.saving.serialize_keras_object(
                self.transition_regularizer
            ),
        }


@keras.saving.register_keras_serializable(package="cen")
class CRFDecoder(keras.layers.Layer):
    """Reads the output of `ContextualCRF`. Use it in a model, or on what `model.predict` returned.

    Args:
        output_mode:
            `"tags"`: (rows, steps), the int32 tags of the most probable path, -1 on padding. For a
            mixture it is the most probable of the experts' own best paths.
            `"marginals"`: (rows, steps, tags), each tag's probability, zero on padding.
            `"log_probability"`: (rows,), the log-probability of the path that `"tags"` gives.
    """

    def __init__(self, output_mode: str = "tags", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dtype_policy = "float64" if self.variable_dtype == "float64" else "float32"
        self.output_mode = _checks.choice(
            "output_mode", output_mode, ("tags", "marginals", "log_probability")
        )

    def call(self, chains: Tensor) -> Tensor:
        unpacked = Chains.unpack(chains)
        if self.output_mode == "marginals":
            return unpacked.marginals()
        tags = unpacked.best_path()
        return tags if self.output_mode == "tags" else ops.logsumexp(unpacked.joint(tags), axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = _packed.check_shape(input_shape)
        shape = (input_shape[0], input_shape[1] and input_shape[1] - size, size)
        return shape[: {"log_probability": 1, "tags": 2, "marginals": 3}[self.output_mode]]

    def compute_output_spec(self, chains: keras.KerasTensor) -> keras.KerasTensor:
        dtype = "int32" if self.output_mode == "tags" else self.dtype
        return keras.KerasTensor(self.compute_output_shape(chains.shape), dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "output_mode": self.output_mode}
