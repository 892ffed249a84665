"""The weights of the default form, and the atoms that they make."""

import math
from typing import Any, NamedTuple

import keras
from keras import ops

from cen import _backend
from cen._linear.traits import Traits
from cen._types import Array, Shape, Tensor
from cen.layers._attributes_first import gradients, shrinkage
from cen.layers._attributes_first.running import Batch, Running, toward
from cen.layers._masking import flat_weights, zero_padding

Weights = dict[str, Tensor]


class Shared(NamedTuple):
    """What all rows share, in the attributes' units."""

    atoms: Tensor  # (attributes, atoms, outputs)
    atom_bias: Tensor  # (atoms, outputs)
    table: Tensor = None  # the layer's further global scores, such as a chain's transitions
    attribute_scales: Tensor = None  # (attributes,)


class AttributesFirst(keras.layers.Layer):
    """The weights and running means that this form adds to a contextual layer.

    The layer's own `kernel` and `bias` then hold each atom's departure from the global model. All
    weights are for standardised attributes.

    Args:
        layer: The contextual layer, whose `kernel`, `bias` and encoder are built.
        start: An initialiser for the intercept.
        basis: (outputs, outputs). Weights times this give the outputs. None leaves them alone.
        table_shape: Of any further global scores that the layer needs.
    """

    def __init__(
        self, layer: Any, start: Any, basis: Array | None, table_shape: tuple[int, ...] | None
    ) -> None:
        super().__init__(name="attributes_first", dtype=layer.dtype_policy)
        self.is_on = True  # False once it has loaded a layer of the paper's form
        self._traits: Traits = layer.encoder._traits
        self._count, self._has_bias = layer.encoder._num_codes, layer.use_bias
        self._constraint = layer.kernel_constraint
        self._basis = None if basis is None else basis.astype(self.dtype)
        width, outputs = layer.kernel.shape[0], layer.kernel.shape[1] // self._count
        self._gains = _gains(width, self._count, self._traits)
        features = layer.encoder._context_width

        def first_weights(shape: Shape, dtype: str) -> Tensor:
            return layer.kernel_initializer(shape, dtype=dtype) / self._gains["global_kernel"]

        shapes = {
            # For each target's unit. Logits have none, and a scale would only make them too sure.
            "log_scale": (outputs,) if layer._family.is_identity else None,
            "intercept": (outputs,) if self._has_bias else None,
            "own_kernel": (features, outputs)
            if self._has_bias and self._traits.is_convex
            else None,
            "table": table_shape,
        }
        self.learnt = {
            "global_kernel": self.add_weight((width, outputs), first_weights, name="global_kernel")
        } | {
            name: self.add_weight(shape, "zeros", name=name)
            for name, shape in shapes.items()
            if shape is not None
        }
        self.averages = {
            name: self._add_state(f"average_{name}", weight.shape)
            for name, weight in self._weights_with(layer.kernel, layer.bias).items()
        }
        self.start = self._add_state("start", (outputs,), start if self._has_bias else "zeros")
        self.running = self._add_running(width, features)
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def _add_state(self, name: str, shape: Any, initializer: Any = "zeros") -> keras.Variable:
        return self.add_weight(shape, initializer, trainable=False, aggregation="mean", name=name)

    def _add_running(self, width: int, features: int) -> dict[str, keras.Variable]:
        constant = self._traits.constant(self._count)
        first = Running(
            steps=((),),
            mean=((width,),),
            deviation=((width,), "ones"),
            variance=((width,), "ones"),
            mean_context=((features,),),
            mean_codes=(constant.shape, keras.initializers.Constant(constant / constant.sum())),
            change_sizes=((width,),),
            own_size=((),),
            total_size=((),),
        )
        return {name: self._add_state(name, *given) for name, given in first._asdict().items()}

    def load_own_variables(self, store: Any) -> None:
        """Loads the weights, if any. Any stored layer of a subclassed model gets this form."""
        self.is_on = bool(len(store.keys()))
        if self.is_on:
            super().load_own_variables(store)
        else:
            self.trainable = False

    def save_own_variables(self, store: Any) -> None:
        if self.is_on:
            super().save_own_variables(store)

    def read(self) -> Running:
        return Running(**{name: ops.convert_to_tensor(one) for name, one in self.running.items()})

    def observe(self, attributes: Tensor, mask: Tensor | None) -> Running:
        """The running means after this batch of attributes. `learn` stores them."""
        batch = Batch.of(_backend.densify(attributes), mask)
        return self.read().with_attributes(batch, self._has_bias)

    def shared(self, kernel: Tensor, bias: Tensor, running: Running) -> Shared:
        """What all rows share, for prediction."""
        return self._shared(self._for_prediction(kernel, bias, running), running)[0]

    def predict(
        self, kernel: Tensor, bias: Tensor, running: Running, context: Tensor, codes: Tensor
    ) -> tuple[Shared, Tensor]:
        """What all rows share, and their own part: (..., outputs), or None without a bias."""
        parts, own = self._for_prediction(kernel, bias, running), None
        if self._has_bias:
            own = self._to_outputs(self._own(parts, running, context, codes))
        return self._shared(parts, running)[0], own

    def learn(
        self,
        kernel: Tensor,
        bias: Tensor,
        running: Running,
        context: Tensor,
        codes: Tensor,
        mask: Tensor | None,
    ) -> tuple[Shared, Tensor, Tensor]:
        """What all rows share in training, and their own part and codes, both after dropout."""
        parts = self._amplified(self._weights_with(kernel, bias))
        # The penalty does not reach the network: under Adam, it alone would silence all units.
        fixed_context, fixed_codes = Batch.of(context, mask), Batch.of(codes, mask)
        running = running.with_context(fixed_context, fixed_codes)
        sizes = shrinkage.measure(
            parts["global_kernel"],
            parts["kernel"],
            fixed_codes._replace(values=fixed_codes.values - running.mean_codes),
            self._own(parts, running, fixed_context.values, fixed_codes.values),
            running,
        )
        running = running.with_sizes(sizes)
        shared, excess = self._shared(parts, running)
        # Without this pull, a weight that the data push past its limit would drift for ever.
        penalty = shrinkage.penalty(sizes, running) + excess / running.total_size

        own = self._own(parts, running, context, codes)
        codes, own = shrinkage.drop(codes, own, running, self.seed_generator)
        count = ops.sum(flat_weights(codes, mask))
        own = gradients.charge_by_residuals(own, ops.sqrt(count) * penalty)
        for name, average in self._averaged(kernel, bias, running).items():
            self.averages[name].assign(ops.stop_gradient(average))
        for name, value in running._replace(steps=running.steps + 1)._asdict().items():
            self.running[name].assign(value)
        return shared, self._to_outputs(own), codes

    def _weights_with(self, kernel: Tensor, bias: Tensor) -> Weights:
        departures = {"kernel": kernel} if bias is None else {"kernel": kernel, "bias": bias}
        return dict(self.learnt) | departures

    def _averaged(self, kernel: Tensor, bias: Tensor, running: Running) -> Weights:
        """The weights' running means, with the latest step. Untrained, the weights themselves."""
        rate, weights = running.averaging_rate(), self._weights_with(kernel, bias)
        return {name: toward(self.averages[name], one, rate) for name, one in weights.items()}

    def _for_prediction(self, kernel: Tensor, bias: Tensor, running: Running) -> Weights:
        parts = self._amplified(self._averaged(kernel, bias, running))
        return parts | {"kernel": zero_padding(parts["kernel"], shrinkage.has_change(running))}

    def _amplified(self, weights: Weights) -> Weights:
        """The weights in the units of the scores, with an axis for atoms where they have one."""
        parts, scale = {}, 1.0
        if "log_scale" in weights:
            # Under plain descent it hardly moves, since large targets would make it diverge.
            scale = ops.exp(gradients.amplify(weights["log_scale"], self._gains["log_scale"], 1e-3))
        for name in (one for one in weights if one != "log_scale"):
            part = gradients.amplify(weights[name], self._gains[name])
            if name in ("kernel", "bias"):
                part = ops.reshape(part, (*part.shape[:-1], self._count, self.start.shape[0]))
            parts[name] = part * scale
        return parts

    def _shared(self, parts: Weights, running: Running) -> tuple[Shared, Tensor]:
        """What all rows share, and the mean squared distance that the constraint moved atoms."""
        departures, inverse = parts["kernel"], running.inverse_scale()[:, None, None]
        constant = ops.convert_to_tensor(self._traits.constant(self._count)[:, None], self.dtype)
        mean = ops.sum(running.mean_codes[:, None] * departures, axis=1)
        standard = self._to_outputs(
            departures + constant * (parts["global_kernel"] - mean)[:, None]
        )
        atoms, excess = standard * inverse, 0.0
        if self._constraint is not None:
            allowed = self._constraint(ops.reshape(atoms, (atoms.shape[0], -1)))
            allowed = ops.stop_gradient(ops.reshape(allowed, atoms.shape))
            excess = ops.sum(ops.square(ops.divide_no_nan(atoms - allowed, inverse))) / self._count
            atoms = gradients.straight_through(atoms, allowed)
        bias = 0 * ops.stop_gradient(atoms[0])  # not constant zeros: see `_plain_atoms`
        if self._has_bias:
            intercept = constant * (self.start + self._to_outputs(parts["intercept"][None]))
            bias = intercept - ops.sum(running.mean[:, None, None] * atoms, axis=0)
        scales = ops.divide_no_nan(ops.ones_like(inverse), inverse)[:, 0, 0]
        return Shared(atoms, bias, parts.get("table"), scales), excess

    def _own(self, parts: Weights, running: Running, context: Tensor, codes: Tensor) -> Tensor:
        """The rows' own part. Without a bias it is zeros, which still carry the penalty."""
        bias = parts["bias"] if self._has_bias else 0 * parts["kernel"][0]
        own = ops.matmul(codes - running.mean_codes, bias)
        if "own_kernel" in parts:
            own = own + ops.matmul(context - running.mean_context, parts["own_kernel"])
        return own

    def _to_outputs(self, values: Tensor) -> Tensor:
        return values if self._basis is None else ops.matmul(values, self._basis)


def _gains(width: int, count: int, traits: Traits) -> dict[str, float]:
    """How many times as fast as a Dense kernel each weight moves under Adam.

    A step moves the score by a sum over the attributes, and over the codes unless they are shares.
    """
    by_width = min(1.0, max(0.1, math.sqrt(10 / width)))
    by_codes = 10.0 if traits.is_convex else min(1.0, 4 / math.sqrt(count))
    return {
        "intercept": 30.0,
        "global_kernel": 10 * by_width,
        "table": 10.0,
        "log_scale": 7.0,
        "kernel": by_codes * by_width,
        "bias": 5.0 if traits.is_convex else 1.0,
        "own_kernel": 1.0,
    }
