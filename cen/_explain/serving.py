"""A Keras model that returns its explanation beside its prediction."""

from typing import Any

import keras

from cen import _backend, _checks
from cen._config import OwnConfig
from cen._explain.readout import Readout, check_model, find_layers, is_wanted
from cen._types import LayerChoice, Tensor
from cen.layers._forward import Explaining, Forward


def serving_model(
    model: keras.Model, *, layer: str | keras.layers.Layer | None = None, top_k: int | None = None
) -> keras.Model:
    """Returns a model with the same inputs and weights, which also outputs the explanation.

    Export it with `.export(path, format=...)`, and serving needs neither `cen` nor Keras. Its
    output is a dict: `prediction`, the model's own output (`prediction_0` and so on for several),
    then `weights`, `bias`, `contributions` and `scores` as in an Explanation, and `attention` if
    there is a dictionary. For a chain, `prediction` holds the decoded tags, `transitions` and
    `marginals` are added, and -1e30 stands for "forbidden". For `ContextualPooling`, `evidence`
    takes the place of `weights` and `contributions`.

    Args:
        model: A Functional or Sequential model. Wrap a subclassed one:
            `keras.Model(inputs, model(inputs))`.
        layer: As in `cen.explain`. A mixture has no exact explanation, and is refused.
        top_k: If given, the explanation is only each output's largest `contributions`, of shape
            (rows, top_k, outputs), and their `ids`: positions of attributes or of places, or token
            ids, which also get their `places`. Where fewer contribute, the id is -1.
    """
    check_model(model, layer)
    top_k = _checks.optional_integer("top_k", top_k)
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
    chosen.__cen_check_servable__()
    served = keras.Model(inputs, ExplainedOutput(model, chosen.name, top_k)(inputs))
    served(inputs)  # Keras exports to ONNX only a model that has been called
    return served


def _choose(model: keras.Model, wanted: LayerChoice) -> Explaining:
    found = find_layers(model, Explaining)
    matches = [one for one in found if is_wanted(one, wanted)]
    if len(matches) != 1 or [one.name for one in found].count(matches[0].name) != 1:
        raise ValueError(
            "`layer` must pick one contextual layer, whose name no other has. "
            f"Found: {[one.name for one in found]}. Received: layer={wanted!r}"
        )
    return matches[0]


@keras.saving.register_keras_serializable(package="cen")
class ExplainedOutput(OwnConfig, keras.layers.Layer):
    """Runs a model in inference mode, and adds what one of its layers applied to each row."""

    def __init__(
        self, model: keras.Model | dict, layer_name: str, top_k: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        is_config = isinstance(model, dict)
        self.model = keras.saving.deserialize_keras_object(model) if is_config else model
        self.layer_name, self.top_k = layer_name, top_k
        self.built = True

    def call(self, inputs: Any) -> dict[str, Tensor]:
        readout = Readout(self.model, self.layer_name, self._fields)
        fields = readout.trace(inputs)
        readout.chosen_layer()  # raises unless the model called it once
        return fields

    def compute_output_spec(self, inputs: Any) -> Any:
        """Runs a real row where the model has one. Keras would run a hundred that are all ones."""
        if not hasattr(self.model, "__cen_example__"):
            return super().compute_output_spec(inputs)
        found = self.call(
            keras.tree.map_structure(_backend.from_host, self.model.__cen_example__())
        )
        return {
            name: keras.KerasTensor((*[None] * (len(one.shape) - 1), one.shape[-1]), one.dtype)
            for name, one in found.items()
        }

    def _fields(self, forward: Forward, outputs: list[Tensor]) -> dict[str, Tensor]:
        with _backend.full_precision():
            fields = forward.served() if self.top_k is None else forward.largest(self.top_k)
            outputs = [forward.decode(one) for one in outputs]
        if len(outputs) == 1:
            return {"prediction": outputs[0], **fields}
        return {f"prediction_{i}": output for i, output in enumerate(outputs)} | fields
