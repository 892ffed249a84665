"""Loads a preset's backbone, and finds the tokeniser or the pixels that it was trained on."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cen import _checks
from cen._types import Array

Scaling = Callable[[Array], Array]


def keras_hub() -> Any:
    try:
        return _checks.optional_import("keras_hub", extra="hub")
    except ImportError as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise
        raise ImportError(
            f"KerasHub does not import with Keras {keras.__version__}. Install keras-cen with its "
            '`hub` extra, which picks a Keras that suits it: `pip install ".[hub]"`.'
        ) from error


def load(kind: Any, preset: str | Path, **options: Any) -> Any:
    try:
        return kind.from_preset(str(preset), **options)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not load the preset {preset!r}. Check its name, such as "
            '"hf://sentence-transformers/all-MiniLM-L6-v2", and the network; or give the path of '
            f"a folder that holds it. The cause: {error}"
        ) from error


def _file(preset: str | Path, name: str) -> Path | None:
    """One of the files of a folder or of a Hugging Face repository."""
    if not str(preset).startswith("hf://"):
        return path if (path := Path(preset) / name).is_file() else None
    hub = _checks.optional_import("huggingface_hub", extra="hub")
    errors = _checks.optional_import("huggingface_hub.errors", extra="hub")
    with contextlib.suppress(errors.EntryNotFoundError):
        return Path(hub.hf_hub_download(str(preset).removeprefix("hf://"), name))
    return None


def settings(preset: str | Path, name: str) -> dict[str, Any]:
    path = _file(preset, name)
    return {} if path is None else json.loads(path.read_bytes())


def tokenizer(preset: str | Path) -> Any:
    """Hugging Face's own if the preset is from there, since KerasHub's gives other ids at times."""
    if "model" in (found := settings(preset, "tokenizer.json")):
        return json.dumps(found)
    if not found and (vocabulary := _file(preset, "vocab.txt")):
        config = settings(preset, "tokenizer_config.json")
        return _checks.optional_import("tokenizers", extra="hub").BertWordPieceTokenizer(
            str(vocabulary),
            lowercase=config.get("do_lower_case", True),
            strip_accents=config.get("strip_accents"),
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        )
    kind = keras_hub().tokenizers.Tokenizer
    layer = load(kind, preset)
    # Uncased BERTs were trained without accents.
    return load(kind, preset, strip_accents=True) if getattr(layer, "lowercase", False) else layer


def hugging_face_scaling(preset: str | Path) -> Scaling | None:
    """The pixels' scaling from `preprocessor_config.json`, if it holds only steps that we know."""
    config = settings(preset, "preprocessor_config.json")
    if not config or config.get("rescale_offset") or config.get("include_top"):
        return None
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    mean, deviation = np.zeros(3), np.ones(3)
    if config.get("do_normalize") is None and config.get("image_mean") is not None:
        return None  # some families would use that mean, and others would not
    if config.get("do_normalize"):
        mean, deviation = np.array(config["image_mean"]), np.array(config["image_std"])
    is_flipped = config.get("do_flip_channel_order", config.get("do_flip_channels", False))
    return lambda pixels: ((pixels * factor - mean) / deviation)[..., :: -1 if is_flipped else 1]


def scaling(preset: str | Path) -> Scaling | None:
    if (found := hugging_face_scaling(preset)) is not None:
        return found
    with contextlib.suppress(OSError):
        if (layer := load(keras_hub().layers.ImageConverter, preset)) is not None:
            return lambda pixels: pixels * np.array(layer.scale or 1) + np.array(layer.offset or 0)
    return None


def image_backbone(preset: str | Path, side: int) -> Any:
    """A backbone for tiles of this side, or else of its own size if it cannot take another."""
    kind = keras_hub().models.Backbone
    with contextlib.suppress(OSError, AttributeError, AssertionError):
        return load(kind, preset, image_shape=(side, side, 3))
    return load(kind, preset)
