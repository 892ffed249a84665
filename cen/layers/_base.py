"""What all contextual layers share: atoms, an encoder, masks and penalties."""

import dataclasses
import functools
import math
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks
from cen._config import OwnConfig
from cen._families import Family
from cen._types import Array, Identifier, Shape, Tensor
from cen.constraints import AtomConstraint
from cen.explanations._linear_parts import LinearParts
from cen.layers import _validation
from cen.layers._attributes_first.head import AttributesFirst, Shared
from cen.layers._encoders import Encoder, get_encoder
from cen.layers._forward import Explaining, Forward, record
from cen.layers._penalties import Penalty, WeightPenalty


class ContextualLayer(OwnConfig, Explaining, keras.layers.Layer):
    """Computes linear scores from `codes @ atoms`. The family says what they predict.

    The kernel is (attributes, atoms * outputs): the atoms side by side, each laid out as a Dense
    kernel, so Keras's constraints and regularisers mean what they mean there. With
    `attributes_first`, a sublayer makes the atoms from the kernel and from weights of its own.
    """

    _num_outputs: int

    def __init__(
        self,
        family: Family,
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
        super().__init__(**kwargs)
        # In half precision the contributions would not add up to the scores.
        self.dtype_policy = "float64" if self.variable_dtype == "float64" else "float32"
        self.supports_masking = True
        self._family, self.encoder = family, get_encoder(encoder)
        self.attributes_first = _checks.boolean("attributes_first", attributes_first)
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
        if any(one._needs_seed for one in self.entropy_regularizer):
            self.seed_generator = keras.random.SeedGenerator()
        for penalty in self.entropy_regularizer:
            penalty._check(family, self.encoder._traits)
        _validation.check_constraint(self.kernel_constraint, family, self.encoder._traits)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Rebuilds a stored layer. One that does not name its form has the paper's."""
        config = {"attributes_first": False} | config
        return cls(**config)

    # What a subclass defines.

    def _check_ranks(self, attributes_shape: Shape, context_shape: Shape) -> None:
        """Raises if the layer does not take inputs with these axes."""

    def _outputs_per_atom(self, context_shape: Shape) -> int:
        return self._num_outputs

    def _basis(self, outputs: int) -> Array | None:
        """(outputs, outputs): directions in which to learn, if the outputs are poor ones."""
        return None

    def _table_shape(self) -> tuple[int, ...] | None:
        """The shape of further global scores, to be learnt as quickly as the global weights."""
        return None

    def _forward(self, table: Tensor, **fields: Any) -> Forward:
        """Adds the subclass's own fields. `table` holds those scores, or is None."""
        raise NotImplementedError

    def _parts(self, table: Array | None, **fields: Any) -> LinearParts:
        """The layer's kind of explanation, with copies of any further weights."""
        return LinearParts(**fields)

    def _kernel_for(self, fields: dict[str, Any]) -> Array:
        """The part of the kernel that an explanation with these fields needs."""
        if self._split is not None:  # then the constraint is not the weight's own
            return _backend.to_host(self._plain_atoms().atoms)
        return _backend.view(self.kernel)

    def _penalties(self) -> list[Penalty]:
        own = self.explanation_regularizer
        return [*([] if own is None else [WeightPenalty(own)]), *self.entropy_regularizer]

    # Building.

    def _vector_shape(self, attributes_shape: Shape) -> Any:
        """The attributes' shape, with one entry on the last axis for each row of the kernel."""
        return attributes_shape

    def _check_shapes(self, attributes_shape: Shape, context_shape: Shape) -> None:
        attributes_shape = self._vector_shape(attributes_shape)
        _validation.check_tensor("attributes", attributes_shape)
        _validation.check_tensor("context", context_shape)
        self._check_ranks(tuple(attributes_shape), tuple(context_shape))
        _validation.check_aligned(attributes_shape, context_shape)
        self.encoder._check_width(context_shape)
        # TextVectorization declares a steps axis of one for bags of words, and then gives none.
        is_bag = self.built and self._declared_steps == (1,) and len(context_shape) == 2
        if self.built and len(context_shape) != self._context_rank and not is_bag:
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
        self._context_rank, self._declared_steps = len(context_shape), tuple(attributes_shape[1:-1])
        if not self.encoder.built:
            self.encoder.dtype_policy = self.dtype_policy
            self.encoder.build(tuple(context_shape))
        width = self._vector_shape(attributes_shape)[-1]
        outputs = self._outputs_per_atom(context_shape)
        columns = self.encoder._num_codes * outputs
        _validation.check_signs(self.kernel_constraint, width, outputs)
        # A mixture has no one linear model to split, and a lone atom is a global model already.
        is_split = self.attributes_first and not self.encoder._traits.mixes_predictions
        is_split = is_split and self.encoder._num_codes > 1
        self.kernel = self.add_weight(
            (width, columns),
            lambda shape, dtype: self._initial_kernel(width, outputs, dtype, is_split),
            regularizer=None if is_split else self.kernel_regularizer,
            constraint=None if is_split else self.kernel_constraint,
            name="kernel",
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(
                (columns,),
                lambda shape, dtype: self._per_atom(
                    self._first_bias(outputs), (outputs,), dtype, 0.0
                ),
                regularizer=None if is_split else self.bias_regularizer,
                name="bias",
            )
        self._split: AttributesFirst | None = None
        if is_split:
            start, basis = self._first_bias(outputs), self._basis(outputs)
            self._split = AttributesFirst(self, start, basis, self._table_shape())

    def _split_in_use(self) -> AttributesFirst | None:
        """The default form's head, or None. Keras would take a property for a sublayer."""
        return self._split if self._split is not None and self._split.is_on else None

    def _first_bias(self, outputs: int) -> Any:
        return self.bias_initializer

    def _initial_kernel(self, width: int, outputs: int, dtype: str, is_split: bool) -> Tensor:
        if is_split:  # no atom departs from the global weights
            return ops.zeros((width, self.encoder._num_codes * outputs), dtype)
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
        if not self.encoder._traits.is_convex:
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
        offset: Tensor | None = None,
    ) -> Tensor:
        # Keras fills `mask` when there is one tensor argument, and the other two otherwise.
        context_shape = tuple((attributes if context is None else context).shape)
        self._check_shapes(tuple(attributes.shape), context_shape)
        attributes = self._as_vectors(attributes)
        rank = len(attributes.shape)
        masks = [m for m in (mask, attributes_mask) if m is not None and len(m.shape) == rank - 1]
        masks += [self._own_mask(attributes, bool(masks))]
        masks += [context_mask if len(context_shape) == rank else None]
        masks = [ops.cast(m, "bool") for m in masks if m is not None and len(m.shape) == rank - 1]
        mask = functools.reduce(ops.logical_and, masks) if masks else None
        with _backend.full_precision():
            forward = self._encode(attributes, context, mask, bool(training))
            if offset is not None:
                forward = dataclasses.replace(forward, offset=self._shape_offset(offset, forward))
            record(self, forward)
            for penalty in self._penalties():
                if training or not penalty._in_training_only:
                    self._penalise(penalty._compute(forward))
            return self._output(forward)

    def _as_vectors(self, attributes: Tensor) -> Tensor:
        return attributes

    def _own_mask(self, attributes: Tensor, is_masked: bool) -> Tensor | None:
        """The padding that the attributes show by their values."""
        return None

    def _shape_offset(self, offset: Tensor, forward: Forward) -> Tensor:
        raise ValueError(f"{type(self).__name__} takes no `offset`.")

    def _output(self, forward: Forward) -> Tensor:
        return forward.output()

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        attributes = args[0] if args else kwargs.get("attributes")
        if getattr(attributes, "sparse", False) and not _backend.compiles_sparse_products():
            self.supports_jit = False  # so that `jit_compile="auto"` leaves XLA off
        return super().symbolic_call(*args, **kwargs)

    def __cen_check_servable__(self) -> None:
        if self.encoder._traits.mixes_predictions:
            raise ValueError(
                "No single linear model makes a mixture's prediction, so there is no exact "
                "explanation to serve. Train with DictionaryEncoder, or export the model itself."
            )

    def _encode(self, attributes: Tensor, context: Tensor, mask: Tensor, training: bool) -> Forward:
        """Encodes the context, which is None if the attributes are their own."""
        if len(attributes.shape) == 3:  # sparse products exist for matrices only
            attributes = _backend.densify(attributes)
        attributes = ops.cast(_backend.ready_for_products(attributes), self.dtype)
        # A frozen layer keeps its running means, as batch normalisation does.
        split, learns = self._split_in_use(), training and self.trainable
        if split is not None:
            running = split.observe(attributes, mask) if learns else split.read()
        if context is None:
            context = _backend.densify(attributes)
            if split is not None and self.encoder._sources() is None:  # curves have their knots
                context = (context - running.mean) * running.inverse_scale()
        context = ops.cast(_backend.densify(context), self.dtype)
        features, code_mask = _aligned(context, attributes, mask)
        encoding = self.encoder._encode(features, code_mask, training)
        if encoding.penalty is not None:
            self._penalise(encoding.penalty)
        codes, own = encoding.codes, None
        if split is None:
            shared = self._plain_atoms()
        elif learns:
            rows = features, codes, code_mask
            shared, own, codes = split.learn(self.kernel, self.bias, running, *rows)
        else:
            shared, own = split.predict(self.kernel, self.bias, running, features, codes)
        if self._split is not None:
            self._regularise(shared)
        return self._forward(
            family=self._family,
            traits=self.encoder._traits,
            attributes=attributes,
            context=context,
            **shared._asdict(),
            row_bias=own,
            codes=codes,
            log_codes=encoding.log_codes,
            spread=encoding.spread,
            mask=mask,
            code_mask=code_mask,
            seed=getattr(self, "seed_generator", None),
        )

    def _plain_atoms(self) -> Shared:
        kernel, count = self.kernel, self.encoder._num_codes
        if self._split is not None and self.kernel_constraint is not None:  # the weight has none
            kernel = self.kernel_constraint(kernel)
        # With constant zeros here, a chain's training gave NaN at random on JAX 0.10's CPU.
        bias = 0 * ops.stop_gradient(self.kernel[0]) if self.bias is None else self.bias
        return Shared(
            ops.reshape(kernel, (self.kernel.shape[0], count, -1)), ops.reshape(bias, (count, -1))
        )

    def _regularise(self, shared: Shared) -> None:
        """Applies the user's regularisers to the atoms, where those are no weights themselves."""
        if self.kernel_regularizer is not None:
            self._penalise(self.kernel_regularizer(ops.reshape(shared.atoms, self.kernel.shape)))
        if self.bias_regularizer is not None and self.bias is not None:
            self._penalise(self.bias_regularizer(ops.reshape(shared.atom_bias, self.bias.shape)))

    def _penalise(self, penalty: Tensor) -> None:
        self.add_loss(ops.cast(penalty, keras.config.floatx()))


def _aligned(context: Tensor, attributes: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The context, with a steps axis if the attributes have one, and the mask of its vectors."""
    if len(context.shape) < len(attributes.shape):
        code_mask = None if mask is None else ops.any(mask, axis=1, keepdims=True)
        return ops.expand_dims(context, 1), code_mask
    if len(context.shape) > len(attributes.shape) and mask is not None:
        return context, ops.repeat(mask[:, None], context.shape[1], axis=1)
    return context, mask


def copy_weights(layer: ContextualLayer, fields: dict[str, Any]) -> dict[str, Any]:
    """What an explanation holds for all rows. Of a table of words, only the fields' own."""
    count, found = layer.encoder._num_codes, dict[str, Any](table=None)
    if (split := layer._split_in_use()) is None:
        kernel = layer._kernel_for(fields)
        bias = np.zeros_like(kernel[0]).ravel() if layer.bias is None else _backend.copy(layer.bias)
    else:
        with _backend.full_precision():
            shared = split.shared(layer.kernel, layer.bias, split.read())
        kernel, bias = _backend.to_host(shared.atoms), _backend.to_host(shared.atom_bias)
        found["table"] = None if shared.table is None else _backend.to_host(shared.table)
        found["mean_codes"] = _backend.copy(split.running["mean_codes"])
    atoms = kernel.reshape(len(kernel), count, bias.size // count).swapaxes(0, 1)
    return found | {"atoms": atoms.copy(), "atom_bias": bias.reshape(count, -1)}


def snapshot(layer: ContextualLayer, fields: dict[str, Any]) -> LinearParts:
    """Joins the fields that have rows, and those of `copy_weights`, with the layer's settings."""
    traits, sources = layer.encoder._traits, layer.encoder._sources()
    return layer._parts(family=layer._family, traits=traits, sources=sources, **fields)


def _entropy_regularizers(value: object) -> tuple[Any, ...]:
    given = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    result = tuple(
        keras.saving.deserialize_keras_object(one) if isinstance(one, dict) else one
        for one in given
    )
    if not all(isinstance(one, Penalty) for one in result):
        raise ValueError(
            "`entropy_regularizer` must be a `cen.regularizers.ConditionalEntropy(...)`, an "
            f"`AttentionEntropy(...)` or a list of these. Received: entropy_regularizer={value!r}"
        )
    return result
