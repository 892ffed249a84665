"""Runs the `lime` package on one row at a time, and returns plain arrays."""

import contextlib
import dataclasses
import io
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression

from cen import _checks
from cen._types import Array

# From a batch of LIME's samples to (samples, outputs) scores, and the outputs as users see them.
Predict = Callable[[Any], tuple[Array, Array]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    seed: int = 0
    output: str | int | None = None
    step: int | None = None
    context_noise: float = 0.0
    black_box: Any = None
    texts: Any = None
    images: Any = None
    num_samples: int = 5000
    num_seeds: int = 3
    top_k: int = 5
    with_default: bool = True


@dataclasses.dataclass(frozen=True)
class Fit:
    """One surrogate model of one output."""

    coefficients: Array  # (attributes,)
    prediction: float  # at the row itself
    truth: float  # what the model gave there
    fidelity: float  # the weighted R² over LIME's samples


def lime(module: str) -> Any:
    return _checks.optional_import(f"lime.{module}", extra="lime")


class Runner:
    """Every row meets the same random numbers, so results do not depend on the rows' order."""

    gives_weights = False  # otherwise, coefficients are contributions

    def __init__(self, width: int, num_samples: int) -> None:
        self.width, self.num_samples = width, num_samples
        self.mean, self.scale = np.zeros(width), np.ones(width)  # of LIME's own attributes

    def _explain(self, row: int, function: Any, seed: int, matched: bool) -> tuple[Any, Any]:
        """Returns lime's explanation, and (attribute, coefficient) pairs."""
        raise NotImplementedError

    def fit(self, row: int, predict: Predict, output: int, seed: int, matched: bool) -> Fit:
        seen: list[float] = []

        def function(samples: Any) -> Array:
            values = np.asarray(predict(samples)[not matched][:, output], float)
            seen.append(values[0])  # lime's first sample is the row itself
            return values[:, None]

        result, pairs = self._explain(row, function, seed, matched)
        coefficients = np.zeros(self.width)
        for position, value in pairs:
            coefficients[position] += value
        return Fit(
            coefficients, float(np.ravel(result.local_pred)[0]), seen[0], float(result.score)
        )

    def compared(self, row: int) -> Array:
        """Which attributes LIME can say anything about."""
        return np.ones(self.width, bool)


class Tabular(Runner):
    gives_weights = True

    def __init__(self, attributes: Array, rows: dict[int, Array], num_samples: int) -> None:
        super().__init__(attributes.shape[1], num_samples)
        self.rows = rows
        # lime reads only each column's distribution. Sorted, that is the same in any row order.
        background = np.sort(attributes.astype(float), axis=0)
        self._background = background[:: -(-len(background) // 10_000)]
        self.mean, spread = background.mean(axis=0), background.std(axis=0)
        # A step too small for float32 to resolve would read as a weight of zero, or as noise.
        self.scale = np.where(
            spread > 0,
            np.maximum(spread, 1e-3 * np.abs(self.mean)),
            np.maximum(np.abs(self.mean), 1),
        )
        self._explainers: dict[bool, Any] = {}

    def prepare(self, matched: bool) -> Any:
        if matched not in self._explainers:
            options = {
                "discretize_continuous": False,
                "feature_selection": "none",
                "sample_around_instance": True,
            }
            explainer = lime("lime_tabular").LimeTabularExplainer(
                self._background,
                "regression",
                random_state=np.random.RandomState(0),
                **options if matched else {},
            )
            if matched:
                explainer.scaler.scale_ = self.scale
            self._explainers[matched] = explainer
        return self._explainers[matched]

    def _explain(self, row: int, function: Any, seed: int, matched: bool) -> tuple[Any, Any]:
        explainer = self.prepare(matched)
        explainer.random_state.seed(seed)
        result = explainer.explain_instance(
            self.rows[row].astype(float),
            function,
            num_samples=self.num_samples,
            **_options(matched, self.width),
        )
        # In regression mode, entry 0 has the opposite sign.
        return result, [
            (i, value / (self.scale[i] if matched else 1)) for i, value in result.local_exp[1]
        ]


class Text(Runner):
    """LIME removes words. Attributes are matched to them by name, whatever their case."""

    def __init__(self, texts: Any, names: tuple[str, ...], num_samples: int) -> None:
        super().__init__(len(names), num_samples)
        self.texts = list(texts)
        self.positions = {name.lower(): position for position, name in enumerate(names)}

    def compared(self, row: int) -> Array:
        found = [self.positions[w] for w in _words(self.texts[row].lower()) if w in self.positions]
        if not found:
            raise ValueError(
                f"No word of the text at position {row} is an attribute's name. Pass the words as "
                "`attribute_names`, or choose other rows."
            )
        return np.isin(range(self.width), found)

    def _explain(self, row: int, function: Any, seed: int, matched: bool) -> tuple[Any, Any]:
        explainer = lime("lime_text").LimeTextExplainer(
            split_expression=_words,
            feature_selection="none" if matched else "auto",
            random_state=seed,
        )
        result = explainer.explain_instance(
            self.texts[row],
            function,
            labels=(0,),
            num_samples=self.num_samples,
            **_options(matched, self.width),
        )
        pairs = [(self.positions.get(word.lower()), value) for word, value in result.as_list(0)]
        return result, [pair for pair in pairs if pair[0] is not None]


class Image(Runner):
    """LIME replaces patches by the mean image. Each attribute is one patch of a regular grid."""

    def __init__(self, images: Any, rows: Any, width: int, num_samples: int) -> None:
        super().__init__(width, num_samples)
        self.images = np.asarray(images)
        if self.images.ndim not in (3, 4):
            raise ValueError(
                "`images` must be (rows, height, width[, channels]). Received shape"
                f" {self.images.shape}"
            )
        height, across = self.images.shape[1:3]
        down = round(math.sqrt(width * height / across))
        if not 0 < down <= height or width % down or width // down > across:
            raise ValueError(
                f"The {width} attributes must be the pixels of the {height} x {across} images, or"
                " of a smaller copy with the same proportions, flattened row by row."
            )
        right = width // down
        self.segments = (np.arange(height) * down // height)[:, None] * right + np.arange(
            across
        ) * right // across
        self.mean_image = (
            np.sort(self.images, axis=0).mean(axis=0, dtype=float).reshape(height, across, -1)
        )
        self.images = self.images[rows]

    def _explain(self, row: int, function: Any, seed: int, matched: bool) -> tuple[Any, Any]:
        explainer = lime("lime_image").LimeImageExplainer(
            feature_selection="none" if matched else "auto", random_state=seed
        )
        with contextlib.redirect_stderr(io.StringIO()):  # lime's own bar cannot be turned off
            result = explainer.explain_instance(
                self.images[row].reshape(self.mean_image.shape).astype(float),
                lambda batch: function(batch.reshape(-1, *self.images.shape[1:])),
                labels=(0,),
                top_labels=None,
                hide_color=self.mean_image,
                num_samples=self.num_samples,
                batch_size=self.num_samples,
                segmentation_fn=lambda image: self.segments,
                **_options(True, self.width) if matched else {},
            )
        return result, result.local_exp[0]


class Presence(Runner):
    """LIME switches off some of the attributes that are not zero, as it does a text's words."""

    def __init__(self, values: Array, num_samples: int) -> None:
        super().__init__(values.shape[1], num_samples)
        self.values = values

    def compared(self, row: int) -> Array:
        return np.asarray(self.values[row] != 0)

    def _explain(self, row: int, function: Any, seed: int, matched: bool) -> tuple[Any, Any]:
        explainer = lime("lime_text").LimeTextExplainer(
            split_expression=str.split,
            feature_selection="none" if matched else "auto",
            random_state=seed,
        )
        result = explainer.explain_instance(
            numbered_text(np.flatnonzero(self.values[row])),
            lambda texts: function(presence(texts, self.width)),
            labels=(0,),
            num_samples=self.num_samples,
            **_options(matched, self.width),
        )
        return result, [(int(word[1:-1]), value) for word, value in result.as_list(0)]


def numbered_text(positions: Any) -> str:
    return " ".join(f"<{position}>" for position in positions)


def presence(texts: list[str], width: int) -> Array:
    """Which words of a `numbered_text` each of LIME's samples still has."""
    position, kept = {f"<{i}>": i for i in range(width)}, np.zeros((len(texts), width), bool)
    for line, text in zip(kept, texts, strict=True):
        line[[position[word] for word in text.split()]] = True
    return kept


def _options(matched: bool, width: int) -> dict[str, Any]:
    return {"model_regressor": LinearRegression(), "num_features": width} if matched else {}


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text)
