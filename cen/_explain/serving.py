"""A Keras model that returns its explanation beside its prediction."""

from typing import Any

import keras
from keras import ops

from cen import _backend
from cen._explain.readout import Readout
from cen._types import Tensor
from cen.explanations import _chain, _linear
from cen.explanations._packed import Chains
from cen.layers import _recording
from cen.layers._base import ContextualLayer, Pass
from cen.layers._crf import ContextualCRF
from cen.layers._masking import zero_padding


def serving_model(
    model: keras.Model, *, layer: str | keras.layers.Layer | None = None
) -> keras.Model:
    """Returns a model with the same inputs and weights, which also outputs the explanation.

    Export it with `.export(path, format=...)`, and serving needs neither `cen` nor Keras. Its
    output is a dict: `prediction`, the model's own output (`prediction_0` and so on for several),
    then `weights`, `bias`, `contributions` and `scores` as in an Explanation, and `attention` if
    there is a dictionary. For a chain, `prediction` holds the decoded tags, `transitions` and
    `marginals` are added, and -1e30 stands for "forbidden".

    Args:
        model: A Functional or Sequential model. Wrap a subclassed one:
            `keras.Model(inputs, model(inputs))`.
        layer: As in `cen.explain`. A mixture has no exact explanation, and is refused.
    """
    Readout.of(model, layer)  # checks the arguments
    try:
        given = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            "The model has no symbolic inputs. Wrap it first, as in `inputs = keras.Input(shape)` "
            "and `keras.Model(inputs, model(inputs))`."
        ) from None
    inputs = keras.tree.map_structure(
        lambda x: keras.Input(batch_shape=x.shape, dtype=x.dtype, sparse=x.sparse, name=x.name),
        given,
    )
    chosen = _choose(model, layer)
    if chosen.encoder._kind == "mixture":
        raise ValueError(
            "No single linear model makes a mixture's prediction, so there is no exact explanation "
            "to serve. Train with DictionaryEncoder, or export the model itself."
        )
    served = keras.Model(inputs, ExplainedOutput(model, chosen.name)(inputs))
    served(inputs)  # Keras exports to ONNX only a model that has been called
    return served


def _choose(model: keras.Model, wanted: Any) -> ContextualLayer:
    found = _contextual_layers(model)
    matches = [one for one in found if wanted is None or wanted is one or wanted == one.name]
    if len(matches) != 1 or [one.name for one in found].count(matches[0].name) != 1:
        raise ValueError(
            "`layer` must pick one contextual layer, whose name no other has. "
            f"Found: {[one.name for one in found]}. Received: layer={wanted!r}"
        )
    return matches[0]


def _contextual_layers(layer: Any) -> list[ContextualLayer]:
    if isinstance(layer, ContextualLayer):
        return [layer]
    held = layer.layers if isinstance(layer, keras.Model) else vars(layer).values()
    children = [one for one in held if isinstance(one, keras.layers.Layer)]
    return list({id(one): one for child in children for one in _contextual_layers(child)}.values())


@keras.saving.register_keras_serializable(package="cen")
class ExplainedOutput(keras.layers.Layer):
    """Runs a model in inference mode, and adds what one of its layers applied to each row."""

    def __init__(self, model: Any, layer_name: str, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        is_config = isinstance(model, dict)
        self.model = keras.saving.deserialize_keras_object(model) if is_config else model
        self.layer_name = layer_name
        self.built = True

    def call(self, inputs: Any) -> dict[str, Tensor]:
        with _recording.recording() as calls:
            outputs = keras.tree.flatten(self.model(inputs, training=False))
        calls = [(layer, state) for layer, state in calls if layer.name == self.layer_name]
        if len(calls) != 1:
            raise ValueError(
                f"The model calls {self.layer_name!r} {len(calls)} times, and not once. Build a "
                "model that makes only the call you want."
            )
        layer, state = calls[0]
        with _backend.full_precision():
            fields = _explanation(layer, state)
        if isinstance(layer, ContextualCRF):
            with _backend.full_precision():
                chains = layer._chains(fields["scores"], state)
            fields |= _chain_fields(chains, fields["bias"], state)
            outputs = [Chains.unpack(x).best_path() if len(x.shape) == 4 else x for x in outputs]
        if len(outputs) == 1:
            return {"prediction": outputs[0], **fields}
        return {f"prediction_{i}": output for i, output in enumerate(outputs)} | fields

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        return {**super().get_config(), "model": model, "layer_name": self.layer_name}


def _explanation(layer: ContextualLayer, state: Pass) -> dict[str, Tensor]:
    attributes = _backend.densify(state.attributes)
    weights, bias = _linear.weights(state.codes, layer._atoms()), layer._bias(state)
    if len(state.codes.shape) > len(attributes.shape):  # each survival interval has its own codes
        weights, bias = ops.swapaxes(weights[..., 0], 1, 2), bias[..., 0]
    contributions = weights * ops.expand_dims(attributes, -1)
    total = ops.sum(contributions, axis=-2)
    if len(attributes.shape) == 3:  # all steps may share the codes
        weights, bias = weights + ops.zeros_like(contributions), bias + ops.zeros_like(total)
    fields = {
        "weights": weights,
        "bias": bias,
        "contributions": contributions,
        "scores": total + bias,
    }
    if layer.encoder._kind != "free":
        is_shared = len(state.codes.shape) > len(state.context.shape)
        fields["attention"] = state.codes[:, 0] if is_shared else state.codes
    return fields


def _chain_fields(chains: Chains, bias: Tensor, state: Pass) -> dict[str, Tensor]:
    scores = chains.scores[:, :, 0]
    return {
        "scores": scores,
        "bias": ops.where(scores < _chain.FORBIDDEN / 2, scores, zero_padding(bias, state.real)),
        "transitions": chains.transitions[:, 0],
        "marginals": chains.marginals(),
    }
