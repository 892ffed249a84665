"""The only code that knows which back end Keras runs on."""

import contextlib
import functools
import itertools
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import scipy.sparse

from cen._types import Array, Tensor


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """A layer with all the layers in it, at any depth."""
    return list(model._flatten_layers())


def attributes(layers: list[keras.Layer]) -> list[Any]:
    """All that these layers hold, but for what the first, a model, renews in each `predict`."""
    found = [value for name, value in vars(layers[0]).items() if name != "_jax_state"]
    for layer in layers[1:]:
        found += vars(layer).values()
    return found


def graph_arguments(layer: keras.Layer) -> list[Any]:
    """The arrays that a Functional model's operations were given, and those operations' classes."""
    nodes = [node for own in getattr(layer, "_nodes_by_depth", {}).values() for node in own]
    given = keras.tree.flatten([(node.arguments.args, node.arguments.kwargs) for node in nodes])
    kinds = {type(node.operation) for node in nodes if not isinstance(node.operation, keras.Layer)}
    return [*kinds, *(one for one in given if isinstance(one, np.ndarray))]


def copy_of_lambda(layer: keras.layers.Lambda) -> keras.layers.Lambda:
    """One with the same function, whose globals its config would lose."""
    given = layer.function, layer._output_shape, layer.mask, layer.arguments
    return keras.layers.Lambda(*given, name=layer.name, dtype=layer.dtype_policy)


def is_sparse(tensor: Tensor) -> bool:
    """Whether a back-end tensor is sparse."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return isinstance(tensor, tf.SparseTensor)
    if keras.backend.backend() == "jax":
        from jax.experimental import sparse

        return isinstance(tensor, sparse.JAXSparse)
    return False


def densify(tensor: Tensor) -> Tensor:
    return keras.ops.convert_to_tensor(tensor, sparse=False) if is_sparse(tensor) else tensor


def compiles_sparse_products() -> bool:
    """XLA has no kernel for TensorFlow's sparse product."""
    return bool(keras.backend.backend() != "tensorflow")


def ready_for_products(tensor: Tensor) -> Tensor:
    """Densifies a sparse tensor if the pass that is being traced could not multiply it."""
    if is_sparse(tensor) and not compiles_sparse_products():
        import tensorflow as tf

        if tf.__internal__.get_enclosing_xla_context() is not None:
            return densify(tensor)
    return tensor


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """A scope whose matrix products keep all of float32's digits on accelerators.

    PyTorch does so by default. TensorFlow has only a switch for the whole process.
    """
    if keras.backend.backend() == "jax":
        import jax

        return jax.default_matmul_precision("highest")
    return contextlib.nullcontext()


@functools.cache
def loop_ops() -> Any:
    """The part of `keras.ops` that the steps of `accumulate` use.

    PyTorch runs each step in Python, where Keras's wrappers would cost more than the arithmetic.
    """
    if keras.backend.backend() != "torch":
        return keras.ops
    import torch

    return types.SimpleNamespace(
        argmax=torch.argmax,
        cast=lambda values, dtype: values.to(getattr(torch, dtype)),
        equal=torch.eq,
        exp=torch.exp,
        log=torch.log,
        max=torch.amax,
        maximum=torch.clamp_min,
        stop_gradient=torch.detach,
        sum=torch.sum,
        where=torch.where,
    )


def to_host(value: Any) -> Any:
    """Turns any framework's tensor into a NumPy array, or a SciPy one if it is sparse.

    A `tf.data` pipeline or a PyTorch loader may feed any back end, so the tensor's own type
    decides.
    """
    if isinstance(value, np.ndarray):
        return value.astype("float32") if value.dtype.type.__name__ == "bfloat16" else value
    tf, torch = sys.modules.get("tensorflow"), sys.modules.get("torch")
    if tf is not None and isinstance(value, tf.SparseTensor):
        if len(value.shape) != 2:
            return tf.sparse.to_dense(tf.sparse.reorder(value)).numpy()
        entries = (value.values.numpy(), tuple(value.indices.numpy().T))
        return scipy.sparse.csr_array(entries, shape=tuple(value.dense_shape.numpy()))
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.float() if value.dtype == torch.bfloat16 else value  # NumPy has no such type
        return value.detach().cpu().numpy()
    return to_host(np.asarray(densify(value)))


def repeats_for_ever(stream: Any) -> bool:
    """Whether a `tf.data` pipeline has an endless source, hidden by a step such as `filter`."""
    tf = sys.modules.get("tensorflow")
    while tf is not None and isinstance(stream, tf.data.Dataset):
        if stream.cardinality() == tf.data.INFINITE_CARDINALITY:
            return True
        sources = stream._inputs()
        stream = sources[0] if len(sources) == 1 and "Take" not in type(stream).__name__ else None
    return False


class _InOrder(keras.utils.PyDataset):
    def __init__(self, batches: Callable[[], Iterator[Any]], count: int) -> None:
        super().__init__()
        self._batches, self._count = batches, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: int) -> Any:
        if position == 0:
            self._rest = self._batches()
        return next(self._rest)


def dataset(batches: Callable[[], Iterator[Any]], count: int, is_ragged: bool = False) -> Any:
    """What Keras's `fit` takes, of `count` batches. If ragged, they differ in more than rows."""
    if keras.backend.backend() != "tensorflow":
        return _InOrder(batches, count)
    # Here Keras would fix every axis on which the first two batches agree.
    import tensorflow as tf

    def spec(array: Array) -> Any:
        shape = [None, *array.shape[1:]]
        if array.dtype.kind == "i" or is_ragged:
            shape = [None] * array.ndim
        return tf.TensorSpec(shape, array.dtype)

    signature = keras.tree.map_structure(spec, next(batches()))
    pipeline = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return pipeline.apply(tf.data.experimental.assert_cardinality(count))


def repeated(made: Any, count: int) -> Any:
    """What `dataset` made, round and round until it has given so many batches."""
    if not isinstance(made, _InOrder):
        return made.repeat().take(count)
    rounds = (made._batches() for _ in itertools.count())
    return _InOrder(lambda: itertools.chain.from_iterable(rounds), count)


def view(variable: keras.Variable) -> Array:
    """A variable's values, uncopied where possible. Copy whatever must outlive further training."""
    if keras.backend.backend() == "tensorflow":
        return np.asarray(variable.value.value())
    return np.asarray(to_host(variable.value))


def copy(variable: keras.Variable) -> Array:
    return np.array(view(variable))


def is_replaced(variable: keras.Variable) -> bool:
    """Whether its `value` is a new object after any change, and quick to read."""
    return bool(keras.backend.backend() == "jax" and variable.trainable)


def from_host(value: Any) -> Tensor:
    """Turns a NumPy or SciPy array into a model's input."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not hasattr(value, "tocoo"):
            return tf.convert_to_tensor(value)
        coo = value.tocoo()
        indices = np.stack([coo.row, coo.col], axis=1)
        return tf.sparse.reorder(tf.SparseTensor(indices, coo.data, coo.shape))
    # PyTorch takes no sparse inputs, and JAX would recompile for each count of non-zeros.
    value = value.toarray() if hasattr(value, "tocoo") else value
    if keras.backend.backend() == "torch":
        return keras.ops.convert_to_tensor(np.require(value, requirements=["C", "W"]))
    return value


def require(condition: Tensor, message: str, *values: Tensor) -> Any:
    """Raises an error if a scalar condition fails, wherever the back end can.

    It returns a scope whose work waits for the check. XLA and JAX's compiled code cannot raise, so
    callers must also make the failure show in the result. The scalar `values` end the message.
    """
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not tf.executing_eagerly():
            return tf.control_dependencies([tf.debugging.Assert(condition, [message, *values])])
    elif keras.backend.backend() == "jax":
        import jax

        if isinstance(condition, jax.core.Tracer):
            return contextlib.nullcontext()
    elif condition.is_meta:  # Keras is only working out shapes
        return contextlib.nullcontext()
    if not condition:
        raise ValueError(" ".join([message, *(f"{float(one):g}" for one in values)]))
    return contextlib.nullcontext()


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turns the failure of a `require` inside TensorFlow's graph into the usual ValueError."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"assertion failed: \[(.*?)\]\n", getattr(error, "message", "")):
            raise ValueError(found[1].replace("] [", " ")) from None
        raise


def gradient(function: Callable[[list[Tensor]], Tensor], values: list[Tensor]) -> list[Tensor]:
    """The gradient of a scalar function. A value that it does not depend on gets zeros."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            result = function(values)
        return list(tape.gradient(result, values, unconnected_gradients="zero"))
    if keras.backend.backend() == "jax":
        import jax

        return list(jax.grad(function)(values))
    import torch

    with torch.enable_grad():
        values = [value.detach().requires_grad_() for value in values]
        return list(torch.autograd.grad(function(values), values, materialize_grads=True))


def accumulate(
    step: Callable[[Any, Any], Any], state: Any, inputs: tuple[Tensor, ...], *, reverse: bool
) -> Any:
    """Runs `state = step(state, slices)` along the inputs' first axis, and stacks every state.

    No Keras loop is differentiable, compilable and at ease with an unknown length on all back ends.
    """
    if keras.backend.backend() == "tensorflow":
        return _accumulate_on_stacks(step, state, inputs, reverse=reverse)
    if keras.backend.backend() == "jax":
        import jax

        return jax.lax.scan(lambda old, x: (step(old, x),) * 2, state, inputs, reverse=reverse)[1]
    import torch

    # Indexing each step would make the backward pass quadratic in the length.
    states, order = [], slice(None, None, -1 if reverse else 1)
    for slices in list(zip(*(one.unbind() for one in inputs), strict=True))[order]:
        state = step(state, slices)
        states.append(state)
    if isinstance(state, tuple):
        return tuple(torch.stack(field) for field in zip(*states[order], strict=True))
    return torch.stack(states[order])


def _accumulate_on_stacks(
    step: Callable[[Any, Any], Any], state: Any, inputs: tuple[Tensor, ...], *, reverse: bool
) -> Any:
    """TensorFlow's loop, which only pops and pushes.

    `tf.scan` reads and writes lists by index, and each such step's gradient costs a whole list.
    """
    import tensorflow as tf

    raw, each, length = tf.raw_ops, tf.nest.map_structure, tf.shape(inputs[0])[0]

    def like(element: Tensor) -> dict[str, Any]:
        return {"element_shape": tf.shape(element), "element_dtype": element.dtype}

    shapes = [tf.shape(one)[1:] for one in inputs]
    unread = [
        raw.TensorListFromTensor(tensor=one if reverse else one[::-1], element_shape=shape)
        for one, shape in zip(inputs, shapes, strict=True)
    ]
    states = each(lambda one: raw.EmptyTensorList(max_num_elements=length, **like(one)), state)

    def body(position: Tensor, unread: list[Tensor], old: Any, states: Any) -> Any:
        rest, slices = [], []
        for stack, one, shape in zip(unread, inputs, shapes, strict=True):
            stack, top = raw.TensorListPopBack(
                input_handle=stack, element_shape=shape, element_dtype=one.dtype
            )
            rest.append(stack)
            slices.append(tf.ensure_shape(top, one.shape[1:]))
        new = each(lambda a, b: tf.ensure_shape(a, b.shape), step(old, tuple(slices)), old)
        states = each(
            lambda s, one: raw.TensorListPushBack(input_handle=s, tensor=one), states, new
        )
        return position + 1, rest, new, states

    def finish(stack: Tensor, one: Tensor) -> Tensor:
        stacked = raw.TensorListStack(input_handle=stack, **like(one))
        stacked = tf.ensure_shape(stacked, [inputs[0].shape[0], *one.shape])
        return stacked[::-1] if reverse else stacked

    *_, states = tf.while_loop(
        lambda position, *_: position < length,
        body,
        (0, unread, state, states),
        maximum_iterations=length,  # XLA sizes the gradient's lists from it
    )
    return each(finish, states, state)


def compile_inference(function: Callable[[Any], Any], model: Any, eagerly: bool = False) -> Any:
    """Compiles `function` as the model would be. Each call reads the variables' current values."""
    variables, jit_compile = model.variables, bool(model.jit_compile)
    if (eagerly or model.run_eagerly) and keras.backend.backend() != "torch":
        return function
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        graph = tf.function(
            function, autograph=False, reduce_retracing=True, jit_compile=jit_compile
        )

        def run(inputs: Any) -> Any:
            try:
                return graph(inputs)
            except tf.errors.InvalidArgumentError as error:
                if "cuDNN" not in error.message:
                    raise
            # cuDNN refuses a row that removal has emptied. Only uncompiled does Keras do without.
            return function(inputs)

        return run
    if keras.backend.backend() == "jax":
        import jax

        def stateless(values: list[Tensor], inputs: Any) -> Any:
            with keras.StatelessScope(list(zip(variables, values, strict=True))):
                return function(inputs)

        compiled = jax.jit(stateless) if jit_compile else stateless
        return lambda inputs: compiled([variable.value for variable in variables], inputs)
    import torch

    return torch.no_grad()(function)


def is_fitting_with_class_weight() -> bool:
    """Whether a caller has `class_weight`, which reaches a loss only as sample weights."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    calls = (one for one in frames if one.f_code.co_name in ("fit", "train_on_batch"))
    return any(one.f_locals.get("class_weight") for one in calls)
