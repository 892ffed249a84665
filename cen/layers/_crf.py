"""Sequence labelling with a linear-chain CRF that the context generates."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._chain import inference
from cen._chain.packed import Chains, check_shape
from cen._config import OwnConfig
from cen._families.arrays import ops_for
from cen._families.categorical import Chain
from cen._types import Array, ArrayLike, Identifier, Shape, Tensor
from cen.explanations._chain_parts import ChainParts
from cen.explanations._linear_parts import LinearParts
from cen.layers._base import ContextualLayer
from cen.layers._encoders import Encoder
from cen.layers._forward import Forward
from cen.layers._masking import zero_padding
from cen.layers._transitions import check_allowed


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ChainForward(Forward):
    transitions: Tensor
    boundaries: Tensor
    allowed: Array | None

    def _for_each_row(self, table: Tensor) -> Tensor:
        """Combines the atoms' transitions or boundaries: (rows, experts, n, tags)."""
        if len(self.context.shape) == 3 or self.traits.mixes_predictions:
            return ops.zeros_like(self.codes[:, :1, :1, None]) + table
        return ops.einsum("bek,knu->benu", self.codes, table)

    def bias(self) -> Tensor:
        if self.boundaries is None:
            return super().bias()
        ends = ops.cast(ops.stack(inference.end_steps(self.mask), axis=-1), self.codes.dtype)
        extra = ops.einsum("btn,benu->bteu", ends, self._for_each_row(self.boundaries))
        return super().bias() + (extra if self.traits.mixes_predictions else extra[:, :, 0])

    def _chains(self, scores: Tensor) -> Chains:
        is_mixture = self.traits.mixes_predictions
        scores = scores if is_mixture else ops.expand_dims(scores, 2)
        transitions = self._for_each_row(self.transitions)
        if self.allowed is not None:
            allowed = ops.convert_to_tensor(self.allowed)
            transitions = ops.where(allowed[:-1, :-1], transitions, inference.FORBIDDEN)
            first, last = (end[..., None, None] for end in inference.end_steps(self.mask))
            barred = (first & ~allowed[-1, :-1]) | (last & ~allowed[:-1, -1])
            scores = ops.where(barred, inference.FORBIDDEN, scores)
        log_gate = self.log_codes[:, 0] if is_mixture else ops.zeros_like(transitions[..., 0, 0])
        return Chains(zero_padding(scores, self.mask), transitions, log_gate, self.mask)

    def output(self) -> Tensor:
        return self._chains(self.scores).pack()

    def predict(self, scores: Tensor) -> Tensor:
        if len(scores.shape) == 3 + self.traits.mixes_predictions:
            return self._chains(scores).marginals()
        # Several versions of the batch run as one large batch.
        count = scores.shape[0]
        repeated = {
            name: ops.tile(value, (count, *[1] * (len(value.shape) - 1)))
            for name in ("codes", "log_codes", "mask")
            if (value := getattr(self, name)) is not None
        }
        flat = ops.reshape(scores, (-1, *ops.shape(scores)[2:]))
        result = dataclasses.replace(self, **repeated).predict(flat)
        return ops.reshape(result, (count, -1, *ops.shape(result)[1:]))

    def served(self) -> dict[str, Tensor]:
        fields = super().served()
        chains = self._chains(fields["scores"])
        scores, bias = chains.scores[:, :, 0], zero_padding(fields["bias"], self.mask)
        return fields | {
            "scores": scores,
            "bias": ops.where(scores < inference.FORBIDDEN / 2, scores, bias),
            "transitions": chains.transitions[:, 0],
            "marginals": chains.marginals(),
        }

    def decode(self, output: Tensor) -> Tensor:
        return Chains.unpack(output).best_path() if len(output.shape) == 4 else output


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
        **kwargs: `attributes_first`, `use_bias`, the initialisers, the regularisers and
            `kernel_constraint`, as in `ContextualDense`. They act on the attributes' weights and
            the bias. `use_bias` also gives each tag a score for starting and for ending a sequence.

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
        allowed_transitions: ArrayLike | None = None,
        transition_regularizer: Identifier = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(Chain(), encoder=encoder, **kwargs)
        self.num_tags = self._num_outputs = _checks.integer("num_tags", num_tags, minimum=2)
        self.allowed_transitions = check_allowed(allowed_transitions, self.num_tags)
        self.transition_regularizer = keras.regularizers.get(transition_regularizer)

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
        if len(context_shape) == 3 and self.encoder._traits.mixes_predictions:
            raise ValueError(
                "A mixture of chains needs one context for each sequence, (rows, features). Pool "
                f"the context, or use DictionaryEncoder. Received shape {context_shape}"
            )

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        super().build(attributes_shape, context_shape)
        count = 1 if self._context_rank == 3 else self.encoder._num_codes
        self.transitions = self.add_weight(
            (count, self.num_tags, self.num_tags),
            "zeros",
            regularizer=self.transition_regularizer if self._split is None else None,
            name="transitions",
        )
        self.boundaries = None  # the scores for starting and for ending
        if self.use_bias:
            self.boundaries = self.add_weight((count, 2, self.num_tags), "zeros", name="boundaries")

    def _table_shape(self) -> tuple[int, ...]:
        """The global transitions, then the scores for starting and for ending."""
        return self.num_tags + 2 * self.use_bias, self.num_tags

    def _with_table(
        self, table: Tensor, transitions: Tensor, boundaries: Tensor
    ) -> tuple[Any, Any]:
        """Adds the global scores to the atoms' own, for tensors and for arrays."""
        if table is None:
            return transitions, boundaries
        shares = self.encoder._traits.constant(transitions.shape[0])[:, None, None]
        table = ops_for(table).convert_to_tensor(shares, dtype=table.dtype) * table
        if boundaries is not None:
            boundaries = boundaries + table[:, self.num_tags :]
        return transitions + table[:, : self.num_tags], boundaries

    def compute_output_shape(
        self, attributes_shape: Shape, context_shape: Shape | None = None
    ) -> Shape:
        rows, steps, _ = attributes_shape
        experts = self.encoder._num_codes if self.encoder._traits.mixes_predictions else 1
        return (rows, steps and steps + self.num_tags, experts, self.num_tags + 1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None  # the padding travels inside the output

    def _encode(self, attributes: Tensor, context: Tensor, mask: Tensor, training: bool) -> Forward:
        attributes = _backend.densify(attributes)
        if mask is None:
            mask = ops.ones_like(attributes[..., 0], dtype="bool")
        # Padding may hold anything, even NaN.
        if context is not None and len(context.shape) == 3:
            context = zero_padding(context, mask)
        return super()._encode(zero_padding(attributes, mask), context, mask, training)

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        transitions, boundaries = self._with_table(table, self.transitions, self.boundaries)
        if self._split is not None and self.transition_regularizer is not None:
            self._penalise(self.transition_regularizer(transitions))
        tables = {"transitions": transitions, "boundaries": boundaries}
        return ChainForward(allowed=self.allowed_transitions, **tables, **fields)

    def _parts(self, table: Array | None, **fields: Any) -> LinearParts:
        allowed = self.allowed_transitions
        ends = None if self.boundaries is None else _backend.copy(self.boundaries)
        transitions, ends = self._with_table(table, _backend.copy(self.transitions), ends)
        return ChainParts(
            transition_atoms=transitions,
            boundary_atoms=ends,
            allowed=None if allowed is None else np.array(allowed),
            **fields,
        )


@keras.saving.register_keras_serializable(package="cen")
class CRFDecoder(OwnConfig, keras.layers.Layer):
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
        modes = ("tags", "marginals", "log_probability")
        self.output_mode = _checks.choice("output_mode", output_mode, modes)

    def call(self, chains: Tensor) -> Tensor:
        unpacked = Chains.unpack(chains)
        if self.output_mode == "marginals":
            return unpacked.marginals()
        tags = unpacked.best_path()
        return tags if self.output_mode == "tags" else ops.logsumexp(unpacked.joint(tags), axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size = check_shape(input_shape)
        shape = (input_shape[0], input_shape[1] and input_shape[1] - size, size)
        return shape[: {"log_probability": 1, "tags": 2, "marginals": 3}[self.output_mode]]

    def compute_output_spec(self, chains: keras.KerasTensor) -> keras.KerasTensor:
        dtype = "int32" if self.output_mode == "tags" else self.dtype
        return keras.KerasTensor(self.compute_output_shape(chains.shape), dtype)
