"""What all contextual layers share: atoms, an encoder, masks and penalties."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from cen import _backend
from cen._types import Array, Shape, Tensor
from cen.constraints import AtomConstraint
from cen.explanations import _linear
from cen.layers import _entropy, _recording
from cen.layers._encoders import Encoder, get_encoder
from cen.layers._masking import flat_weights, zero_padding
from cen.regularizers import AttentionEntropy, ConditionalEntropy


class Pass(NamedTuple):
    """One call's tensors. If only the attributes have steps, codes get a steps axis of one."""

    attributes: Tensor
    context: Tensor
    codes: Tensor
    log_codes: Tensor  # or None, like the fields below
    spread: Tensor
    real: Tensor  # which attribute vectors are not padding
    real_codes: Tensor


class ContextualLayer(keras.layers.Layer):
    """Computes linear scores from `codes @ atoms`. A subclass says what the scores predict.

    The kernel is (attributes, atoms * outputs): the atoms side by side, each laid out as a Dense
    kernel, so Keras's constraints and regularisers mean what they mean there.
    """

    def __init__(
        self,
        *,
        encoder: str | Encoder = "dictionary",
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        explanation_regularizer: Any = None,
        entropy_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # In half precision the contributions would not add up to the scores.
        self.dtype_policy = "float64" if self.variable_dtype == "float64" else "float32"
        self.supports_masking = True
        self.encoder = get_encoder(encoder)
        self.use_bias = use_bias
        if kernel_initializer is None:
            # Small, because whatever training leaves of the initial values reads as an effect.
            kernel_initializer = keras.initializers.RandomNormal(stddev=0.01)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.explanation_regularizer = keras.regularizers.get(explanation_regularizer)
        self.entropy_regularizer = _entropy_regularizers(entropy_regularizer)
        if any(getattr(r, "estimator", None) == "perturb" for r in self.entropy_regularizer):
            self.seed_generator = keras.random.SeedGenerator()
        if self.encoder._kind == "free":
            self._refuse_options_that_need_attention()

    def _refuse_options_that_need_attention(self) -> None:
        for regularizer in self.entropy_regularizer:
            if isinstance(regularizer, AttentionEntropy) or regularizer.estimator == "atoms":
                raise ValueError(
                    f"This {type(regularizer).__name__} needs attention, which "
                    "DeterministicEncoder does not have. Use DictionaryEncoder, or "
                    '`ConditionalEntropy(estimator="batch")`.'
                )
        if isinstance(self.kernel_constraint, AtomConstraint | keras.constraints.NonNeg):
            raise ValueError(
                f"{type(self.kernel_constraint).__name__} would not carry over to the generated "
                "weights, because DeterministicEncoder's codes can be any numbers. Use "
                "DictionaryEncoder."
            )

    def _refuse_one_sign_for_all_classes(self) -> None:
        if not isinstance(self.kernel_constraint, AtomConstraint):
            return
        for position, sign in self.kernel_constraint.signs.items():
            if np.ndim(sign) == 0 and sign:
                raise ValueError(
                    "One sign for all classes constrains nothing, because only differences between "
                    "classes matter. Give a sign for each class, such as [-1, 1, -1] for an "
                    f"attribute that may only favour the second. Received {sign} for attribute "
                    f"{position}"
                )

    # What a subclass defines.

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        """Raises if the layer does not take inputs with these axes."""
        raise NotImplementedError

    def _outputs_per_atom(self, context_shape: Shape) -> int:
        raise NotImplementedError

    def _predict(self, scores: Tensor, state: Pass) -> Tensor:
        """The layer's output. A mixture's scores are (..., experts, outputs)."""
        raise NotImplementedError

    def _probabilities(self, scores: Tensor, state: Pass) -> Tensor:
        """Predicted distributions, (..., units, classes). Scores may have an extra first axis."""
        raise NotImplementedError

    def _describe(self) -> dict[str, Any]:
        """The subclass's own fields of an explanation's `Parts`."""
        raise NotImplementedError

    # Building.

    def _check_shapes(self, attributes_shape: Any, context_shape: Any) -> None:
        for name, shape in (("attributes", attributes_shape), ("context", context_shape)):
            if isinstance(shape, dict) or any(isinstance(size, list | tuple) for size in shape):
                raise ValueError(
                    f"`{name}` must be one tensor: call `layer(attributes, context=context)`. "
                    f"Received shapes {shape}"
                )
            if len(shape) < 2 or not shape[-1]:
                raise ValueError(
                    f"`{name}` needs a rows axis and a last axis of known size. "
                    f"Received shape {tuple(shape)}"
                )
        self._check_ranks(tuple(attributes_shape), tuple(context_shape))
        shared_axes = min(len(attributes_shape), len(context_shape)) - 1
        for left, right in zip(attributes_shape[:shared_axes], context_shape, strict=False):
            if isinstance(left, int) and isinstance(right, int) and left != right:
                raise ValueError(
                    "`attributes` and `context` must have the same rows, and the same steps if "
                    f"both have steps. Received shapes {attributes_shape} and {context_shape}"
                )
        if self.encoder.built and context_shape[-1] != self.encoder._context_width:
            raise ValueError(
                f"The encoder was built for a context of {self.encoder._context_width} features. "
                f"Received shape {context_shape}"
            )
        if self.built and len(context_shape) != self._context_rank:
            raise ValueError(
                f"The layer was built for a context of {self._context_rank} axes. "
                f"Received shape {context_shape}"
            )
        if self.built and attributes_shape[-1] != self.kernel.shape[0]:
            raise ValueError(
                f"The layer was built for {self.kernel.shape[0]} attributes. "
                f"Received shape {attributes_shape}"
            )

    def build(self, attributes_shape: Shape, context_shape: Shape | None = None) -> None:
        context_shape = attributes_shape if context_shape is None else context_shape
        self._check_shapes(attributes_shape, context_shape)
        self._context_rank = len(context_shape)
        if not self.encoder.built:
            self.encoder.dtype_policy = self.dtype_policy
            self.encoder.build(tuple(context_shape))
        width, outputs = int(attributes_shape[-1] or 0), self._outputs_per_atom(context_shape)
        columns = self.encoder._num_codes * outputs
        if isinstance(self.kernel_constraint, AtomConstraint):
            self.kernel_constraint._check_fits(width, outputs)
        self.kernel = self.add_weight(
            (width, columns),
            lambda shape, dtype: self._initial_kernel(width, outputs, dtype),
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
            name="kernel",
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(
                (columns,),
                lambda shape, dtype: self._per_atom(self.bias_initializer, (outputs,), dtype, 0.0),
                regularizer=self.bias_regularizer,
                name="bias",
            )

    def _initial_kernel(self, width: int, outputs: int, dtype: str) -> Tensor:
        scale = 1 / math.sqrt(self.encoder._context_width)
        kernel = self._per_atom(self.kernel_initializer, (width, outputs), dtype, scale)
        # Keras applies a constraint only after an update; ours must hold from the start.
        is_ours = isinstance(self.kernel_constraint, AtomConstraint)
        return self.kernel_constraint(kernel) if is_ours else kernel

    def _per_atom(
        self, initializer: Any, shape: tuple[int, ...], dtype: str, context_scale: float
    ) -> Tensor:
        """Initialises each atom as Dense would, and sets them side by side.

        Free codes add atoms up instead of averaging them, so there all but the constant code's
        atom are multiplied by `context_scale`.
        """
        config = initializer.get_config() if hasattr(initializer, "get_config") else {}
        atoms = [initializer(shape, dtype=dtype)]
        for position in range(1, self.encoder._num_codes):
            if "seed" in config:  # one instance always repeats its draw
                seed = config["seed"] + position if isinstance(config["seed"], int) else None
                initializer = type(initializer).from_config({**config, "seed": seed})
            atoms.append(initializer(shape, dtype=dtype))
        if self.encoder._kind == "free":
            atoms = [atom * context_scale for atom in atoms[1:]] + atoms[:1]
        return ops.concatenate(atoms, axis=-1)

    # The forward pass.

    def call(
        self,
        attributes: Tensor,
        context: Tensor | None = None,
        mask: Tensor | None = None,
        attributes_mask: Tensor | None = None,
        context_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        # Keras fills `mask` when there is one tensor argument, and the other two otherwise.
        context = attributes if context is None else context
        self._check_shapes(tuple(attributes.shape), tuple(context.shape))
        rank = len(attributes.shape)
        masks = [mask, attributes_mask, context_mask if len(context.shape) == rank else None]
        real = None
        for one in masks:
            if one is not None and len(one.shape) == rank - 1:
                real = ops.cast(one, "bool") if real is None else ops.logical_and(real, one)

        with _backend.full_precision():
            state = self._encode(attributes, context, real, bool(training))
            _recording.record(self, state)
            scores = self._scores(state)
            if self.explanation_regularizer is not None:
                self._penalise(self._explanation_penalty(state))
            if training:
                for regularizer in self.entropy_regularizer:
                    self._penalise(_entropy.penalty(regularizer, self, state, scores))
            return self._predict(scores, state)

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        attributes = args[0] if args else kwargs.get("attributes")
        if getattr(attributes, "sparse", False) and not _backend.compiles_sparse_products():
            self.supports_jit = False  # so that `jit_compile="auto"` leaves XLA off
        return super().symbolic_call(*args, **kwargs)

    def _encode(
        self, attributes: Tensor, context: Tensor, real: Tensor | None, training: bool
    ) -> Pass:
        if len(attributes.shape) == 3:  # sparse products exist for matrices only
            attributes = _backend.densify(attributes)
        attributes = ops.cast(_backend.ready_for_products(attributes), self.dtype)
        context = ops.cast(_backend.densify(context), self.dtype)
        features, real_codes = context, real
        if len(context.shape) < len(attributes.shape):
            features = ops.expand_dims(context, 1)
            real_codes = None if real is None else ops.any(real, axis=1, keepdims=True)
        elif len(context.shape) > len(attributes.shape) and real is not None:
            real_codes = ops.repeat(real[:, None], context.shape[1], axis=1)
        codes, log_codes, spread, penalty = self.encoder._encode(features, real_codes, training)
        if penalty is not None:
            self._penalise(penalty)
        return Pass(attributes, context, codes, log_codes, spread, real, real_codes)

    def _scores(self, state: Pass) -> Tensor:
        if self.encoder._kind == "mixture":
            return _linear.project(state.attributes, self._atoms()) + self._bias(state)
        return _linear.scores(state.attributes, state.codes, self._atoms()) + self._bias(state)

    def _atoms(self) -> Tensor:
        """The kernel as (attributes, atoms, outputs)."""
        return ops.reshape(self.kernel, (self.kernel.shape[0], self.encoder._num_codes, -1))

    def _atom_bias(self) -> Tensor:
        """(atoms, outputs)"""
        bias = ops.zeros(self.kernel.shape[1:], self.dtype) if self.bias is None else self.bias
        return ops.reshape(bias, (self.encoder._num_codes, -1))

    def _bias(self, state: Pass) -> Tensor:
        """The part of the scores that no attribute contributes, broadcastable to them."""
        if self.encoder._kind == "mixture":
            return self._atom_bias()
        return ops.matmul(state.codes, self._atom_bias())

    def _penalise(self, penalty: Tensor) -> None:
        self.add_loss(ops.cast(penalty, keras.config.floatx()))

    def _explanation_penalty(self, state: Pass) -> Tensor:
        codes, regularizer = (
            zero_padding(state.codes, state.real_codes),
            self.explanation_regularizer,
        )
        if type(regularizer) is keras.regularizers.L2:
            total = regularizer.l2 * ops.sum(_linear.squared_norms(codes, self._atoms()))
        else:
            total = ops.cast(regularizer(_linear.weights(codes, self._atoms())), self.dtype)
        count = ops.sum(flat_weights(state.codes, state.real_codes))
        if len(state.codes.shape) > len(state.attributes.shape):
            count = count / state.codes.shape[1]  # a row's intervals are one explanation
        return ops.divide_no_nan(total, count)

    # Reading out and saving.

    def _snapshot(self) -> dict[str, Any]:
        """Copies of the fields of an explanation's `Parts` that all rows share."""
        count = self.encoder._num_codes
        kernel = _backend.view(self.kernel)
        bias = np.zeros_like(kernel[0]) if self.bias is None else copy_to_numpy(self.bias)
        return {
            "encoding": self.encoder._kind,
            "atoms": kernel.reshape(len(kernel), count, -1).swapaxes(0, 1).copy(),
            "atom_bias": bias.reshape(count, -1),
            **self._describe(),
        }

    def get_config(self) -> dict[str, Any]:
        options = (
            "encoder",
            "use_bias",
            "kernel_initializer",
            "bias_initializer",
            "kernel_regularizer",
            "bias_regularizer",
            "kernel_constraint",
            "explanation_regularizer",
        )
        serialize = keras.saving.serialize_keras_object
        return {
            **super().get_config(),
            **{name: serialize(getattr(self, name)) for name in options},
            "entropy_regularizer": [serialize(one) for one in self.entropy_regularizer],
        }


def copy_to_numpy(variable: keras.Variable) -> Array:
    return np.array(_backend.view(variable))


def _entropy_regularizers(value: Any) -> tuple[Any, ...]:
    given = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    result = tuple(
        keras.saving.deserialize_keras_object(one) if isinstance(one, dict) else one
        for one in given
    )
    if not all(isinstance(one, AttentionEntropy | ConditionalEntropy) for one in result):
        raise ValueError(
            "`entropy_regularizer` must be a `cen.regularizers.ConditionalEntropy(...)`, an "
            f"`AttentionEntropy(...)` or a list of these. Received: entropy_regularizer={value!r}"
        )
    return result
