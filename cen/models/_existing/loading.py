"""Takes a user's classifier in any of its forms, and makes our own frozen copy."""

import copy
import re
from pathlib import Path
from typing import Any, NamedTuple

import keras

from cen import _checks
from cen._families import resolve
from cen.inputs import _backbones, _presets

TEXT, IMAGE = "AutoModelForSequenceClassification", "AutoModelForImageClassification"
_FUNCTIONS = {"sigmoid": "sigmoid", "softmax": "softmax"}
_PROBLEMS = {"regression": "linear", "multi_label_classification": "sigmoid"}


class Loaded(NamedTuple):
    classifier: Any  # our copy, as a Keras layer
    preprocessor: Any  # the user's tokeniser or processor, where the classifier brings one
    activation: str | None  # what its config or its loss says
    names: list[str] | None


def load(given: Any, kind: str) -> Loaded:
    """`kind` names the class of `transformers` that loads such a classifier."""
    if isinstance(given, str | Path):
        given = _from_name(str(given), kind)
    if isinstance(given, keras.Model):
        return _of_keras(given)
    preprocessor: Any = getattr(given, "tokenizer" if kind == TEXT else "image_processor", None)
    module = given.model if hasattr(given, "task") else given  # a pipeline
    if not hasattr(module, "base_model"):
        raise TypeError(
            "`classifier` must be a Hugging Face module or pipeline, a Keras model, or the name or "
            f"folder of one. Received a {type(given).__name__}"
        )
    if (module.main_input_name == "input_ids") != (kind == TEXT):
        raise TypeError(
            "Texts go to `TextClassifier.from_model`, and photos to `ImageClassifier`'s."
        )
    _backbones.require_torch()
    config, layer = module.config, keras.layers.TorchModuleWrapper(copy.deepcopy(module))
    names = [str(config.id2label[i]) for i in range(config.num_labels)]
    is_named = names != [f"LABEL_{i}" for i in range(len(names))]
    activation = _PROBLEMS.get(getattr(config, "problem_type", None) or "")
    asked = getattr(given, "_postprocess_params", {}).get("function_to_apply")  # of a pipeline
    activation = _FUNCTIONS.get(str(getattr(asked, "value", asked or "")).lower(), activation)
    if limit := getattr(given, "_preprocess_params", {}).get("max_length"):
        preprocessor = copy.deepcopy(preprocessor)
        preprocessor.model_max_length = limit
    return Loaded(layer, preprocessor, activation, _distinct(names) if is_named else None)


def _distinct(names: list[str]) -> list[str]:
    """ImageNet has two classes named "crane"."""
    return [one if names.count(one) == 1 else f"{one} ({i})" for i, one in enumerate(names)]


def _from_name(name: str, kind: str) -> Any:
    if Path(name).is_file():
        raise ValueError(f"{name!r} is a file. Load it first, as with `keras.saving.load_model`.")
    is_remote = not Path(name).is_dir() and not re.fullmatch(r"\w+|kaggle://.*", name)
    preset = f"hf://{name.removeprefix('hf://')}" if is_remote else name
    try:
        if "model_type" not in _presets.settings(preset, "config.json"):
            models = _presets.keras_hub().models
            task = models.TextClassifier if kind == TEXT else models.ImageClassifier
            return task.from_preset(preset)
    except (OSError, TypeError, ValueError) as error:
        raise OSError(
            f"Could not load a classifier from {name!r}. Check the name and the network, or give "
            f"the path of a folder that holds it. The cause: {error}"
        ) from error
    _backbones.require_torch()
    loader = getattr(_checks.optional_import("transformers", extra="torch"), kind)
    module, report = loader.from_pretrained(preset.removeprefix("hf://"), output_loading_info=True)
    if report["missing_keys"]:
        raise ValueError(
            f"{name!r} has no trained head, so its scores would be random. Give a fine-tuned "
            "classifier, or train one with `from_preset`."
        )
    return module


def _of_keras(model: keras.Model) -> Loaded:
    if not model.built:
        raise ValueError("The classifier has no weights yet. Fit it, load it or call it first.")
    preprocessor, activation = getattr(model, "preprocessor", None), _from_loss(model)
    if hasattr(model, "from_preset"):  # KerasHub's config would bring a tokeniser without words
        model = keras.Model(model.input, model.output)
    return Loaded(_backbones.copy_of(model), preprocessor, activation, None)


def _from_loss(model: keras.Model) -> str | None:
    loss = getattr(model, "loss", None)
    if type(loss) in resolve("sigmoid").logit_losses:
        return "sigmoid"
    name = str(getattr(loss, "name", getattr(loss, "__name__", loss))).lower()
    return "linear" if re.search("mse|mae|_error|huber|log_cosh", name) else None


def to_config(classifier: keras.Layer) -> Any:
    """Refuses a module that its config would not bring back."""
    if isinstance(classifier, keras.layers.TorchModuleWrapper):
        kind, module = type(classifier.module), classifier.module
        if not kind.__module__.startswith("transformers.") or hasattr(module, "peft_config"):
            raise ValueError(
                f"A {kind.__name__} of your own, or with adapters, could not be loaded again. "
                "Merge any adapters; or use `save_weights`, and `load_weights` after `from_model`."
            )
    return _backbones.to_config(classifier)
