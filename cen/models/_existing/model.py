"""A user's own classifier, with a head that gives its evidence."""

import itertools
import random
from collections.abc import Iterator
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from cen import _backend, _checks, _progress
from cen._explain.readout import Readout
from cen._explain.subject import Subject
from cen._families import resolve
from cen._types import Array, Tensor
from cen.explanations._evidence_parts import EvidenceParts, FactoredParts
from cen.explanations._labels import Labels
from cen.inputs import _backbones
from cen.layers._forward import Explaining, record
from cen.models._existing import loading, training
from cen.models._existing.head import ExistingForward, Head, Lens
from cen.models._existing.inputs import ExistingPhotos, ExistingTexts
from cen.models._existing.reading import Reader
from cen.models._input import Found
from cen.models._model import EvidenceModel
from cen.models._subject import ModelSubject
from cen.models._task import Classes, Scores

_INPUTS: dict[str, Any] = {one.kind: one for one in (ExistingTexts, ExistingPhotos)}
_ACTIVATIONS = ("softmax", "sigmoid", "linear")
_LEAST_ROWS = 20
_SELECT = {
    "scores": lambda one, _: {"scores": one.scores, "bias": one.bias},
    "states": lambda one, _: one.features(),
    "codes": lambda one, _: {
        "gap": one.scores - one.bias,
        "bias": one.bias,
        "codes": one.on_grid(one.codes),
    },
}


class ExistingNetwork(Explaining, keras.layers.Layer):
    """Returns the classifier's logits, and records what it takes to explain them."""

    def __init__(self, reader: Reader, example: Any) -> None:
        super().__init__(name="explained", dtype="float32")
        reading = reader.read(keras.tree.map_structure(_backend.from_host, example))
        (_, places, features), outputs = reading.states().shape, reading.logits.shape[1]
        kernel, lens = reader.last_kernel(), None
        if kernel is not None and kernel.shape == (*reading.widths[-1:], outputs):
            depths = itertools.takewhile(len(kernel).__eq__, reading.widths[::-1])
            lens = Lens(len(list(depths)), *kernel.shape)
        self.reader = reader
        self.head = Head(features, outputs, places if reading.grid else 0, lens)
        self.grid = reading.grid
        self.biases = self.add_weight((2, outputs), "zeros", trainable=False, name="biases")
        # The rows that judged it, or 0 before `fit`; its sets r; and that of an even spread.
        self.figures = self.add_weight((3,), "zeros", trainable=False, name="figures")
        self.built = reader.built = True

    def call(self, inputs: Any) -> Tensor:
        reading = self.reader.read(inputs)
        bias = ops.take(self.biases, reading.which_empty, axis=0)

        def features() -> dict[str, Tensor]:
            masks = {"is_read": reading.is_read, "is_part": reading.is_part}
            scores = {"logits": reading.logits, "gap": reading.logits - bias}
            return {"states": reading.states(), **scores, **masks}

        record(self, ExistingForward(reading.logits, bias, self.head, features, reading.grid))
        return reading.logits

    def __cen_check_servable__(self) -> None:
        if not _backend.view(self.figures)[0]:
            raise ValueError(
                "The evidence is not trained yet. Call `fit` on some texts or photos like those "
                "that you will explain. It needs no labels."
            )


@keras.saving.register_keras_serializable(package="cen")
class ExistingClassifier(EvidenceModel):
    """What `from_model` returns. It predicts as the classifier does, and `fit` trains the evidence.

    Attributes:
        sets_r: How well the evidence foresaw the removal of random sets of parts, on rows that
            `fit` held out: a correlation. None before `fit`.
    """

    _input: Any

    def __init__(
        self, preprocessor: Any, activation: str | None, class_names: Any, **kwargs: Any
    ) -> None:
        """`activation` is what follows the logits, unless the classifier itself ends in one."""
        reader, example = preprocessor.reader, preprocessor.example()
        own = reader.remove_activation(keras.tree.map_structure(_backend.from_host, example))
        preprocessor.made = network = ExistingNetwork(reader, example)
        outputs = network.biases.shape[1]
        chosen = own or activation or ("softmax" if outputs > 1 else "linear")
        task: Any = Scores(resolve(chosen), outputs, class_names)
        if chosen == "softmax":
            task = Classes(outputs, class_names)
        super().__init__(preprocessor, task, dtype="float32", **kwargs)

    @classmethod
    def of(cls, kind: str, given: Any, activation: Any, class_names: Any, *options: Any) -> Self:
        loaded = loading.load(given, kind)
        if activation is not None:
            _checks.choice("activation", activation, _ACTIVATIONS)
        names = loaded.names if class_names is None else class_names
        made = cls(_INPUTS[kind].of(loaded, *options), activation or loaded.activation, names)
        if activation not in (None, own := made._task.family.name):
            raise ValueError(f"The classifier itself ends in a {own}. Leave `activation` out.")
        return made

    @property
    def input(self) -> Any:
        return self._input.symbolic()

    @property
    def sets_r(self) -> float | None:
        is_fitted, found, _ = _backend.view(self.network.figures)
        return float(found) if is_fitted else None

    def _describe(self) -> str:
        rows, found, even = _backend.view(self.network.figures)
        return (
            f"Evidence approximates removal: held-out sets r {found:.2f} on "
            f"{_checks.count(int(rows), 'row')}, against {even:.2f} for an even spread"
        )

    def compile(self, *arguments: Any, **kwargs: Any) -> None:
        """Compiles for `evaluate`. `fit` has an optimiser of its own."""
        super().compile(*arguments, **kwargs)
        self._readouts: Any = None

    def _read_out(self, rows: Array, what: str, verbose: bool = False) -> Iterator[tuple]:
        """Each batch's positions, its inputs, and what was read out."""
        self._readouts = self._readouts or _Readouts(self)
        cut = self._input.batches(rows, None)
        groups = cut.groups(np.arange(len(rows)))
        for group in _progress.track(groups, len(groups), "Explaining", "batch", verbose):
            fields = self._readouts.each[what](inputs := cut.inputs(group))
            if not all(np.isfinite(one).all() for one in fields.values()):
                raise ValueError("The classifier gives NaN or infinity. Check its weights.")
            yield group, inputs, fields

    def _scores(self, rows: Array) -> Array:
        return training.in_row_order(self._read_out(rows, "scores"))["scores"]

    def fit(  # type: ignore[override]
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int | None = None,
        verbose: Any = "auto",
        callbacks: Any = None,
    ) -> keras.callbacks.History:
        """Trains the evidence afresh, on rows without labels. The classifier stays as it is.

        It runs the classifier about ten times for each row. A tenth of the rows, and at most 200,
        are held out to measure `sets_r`.
        """
        if y is not None:
            raise ValueError(
                "The classifier stays as it is, so `fit` takes no labels. Leave `y` out."
            )
        epochs, rng = (
            _checks.optional_integer("epochs", epochs),
            np.random.default_rng(random.getrandbits(32)),
        )
        examples, held = self._examples(self._rows_of(x), rng, bool(verbose))
        return self._train(examples, held, epochs, rng, verbose=verbose, callbacks=callbacks)

    def _examples(self, rows: Array, rng: np.random.Generator, verbose: bool) -> list[list[Any]]:
        """Those to train on, and those held out. A repeated row counts once."""
        keys = rows if rows.dtype == object else [hash(one.tobytes()) for one in rows]
        order = rng.permutation(np.unique(keys, return_index=True)[1])
        _require_rows(len(order))
        held = training.tenth(len(order))
        self.network.figures.assign(np.zeros(3))
        # One at a time, as BART takes no text and pair together.
        biases = np.vstack([self._scores(one) for one in self._input.empties(rows)[:, None]])
        self.network.biases.assign(np.broadcast_to(biases, self.network.biases.shape))
        found = [
            training.collect(self._input, rows, own, self._read_out, copies, rng, verbose)
            for own, copies in (
                (order[held:], training.COPIES),
                (order[:held], training.HELD_COPIES),
            )
        ]
        _require_rows(sum(map(len, found)) * all(found))
        return found

    def _train(self, examples: Any, held: Any, epochs: Any, rng: Any, **options: Any) -> Any:
        head, family = self.network.head, self._task.family
        if head.lens is not None:
            head.lens.kernel.assign(family.centre(self.network.reader.last_kernel()))
        history = training.train(head, examples, family, epochs, rng, **options)
        self.network.figures.assign(training.judge(head, held, family))
        history.history["sets_r"] = [self.sets_r]
        if options["verbose"]:
            print(f"{self._describe()}.")
        return history

    def train_on_batch(self, *arguments: Any, **kwargs: Any) -> Any:
        raise ValueError("The classifier stays as it is. Call `fit` to train its evidence.")

    def __cen_example__(self) -> Any:
        return self._input.example()

    def __cen_subject__(self, inputs: Any, layer: Any, names: Any, verbose: bool) -> Subject:
        self.network.__cen_check_servable__()
        return _ExistingSubject(self, inputs, layer, names, verbose)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self._input.kind,
            "classifier": loading.to_config(self.network.reader.classifier),
            "input": self._input.get_config(),
            "activation": self._task.family.name,
            "class_names": self.class_names and list(self.class_names),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        classifier = _backbones.from_config(config["classifier"], config["kind"])
        preprocessor = _INPUTS[config["kind"]](classifier, **config["input"])
        return cls(preprocessor, config["activation"], config["class_names"], name=config["name"])


def _require_rows(count: int) -> None:
    if count < _LEAST_ROWS:
        raise ValueError(
            f"`fit` needs at least {_LEAST_ROWS} different rows with two or more parts each, and "
            "does best on a few thousand texts or a few hundred photos."
        )


class _Readouts:
    """The traced passes. In a dict of the model's own, Keras would track them."""

    def __init__(self, model: keras.Model) -> None:
        self.each = {name: Readout(model, None, select) for name, select in _SELECT.items()}


class _ExistingSubject(ModelSubject):
    def _explain(self, rows: Array, verbose: bool) -> EvidenceParts:
        model, found = self._model, []
        gap, bias = np.zeros((2, len(rows), model.num_classes), "float32")
        for group, inputs, fields in model._read_out(rows, "codes", verbose):
            gap[group], bias[group] = fields["gap"], fields["bias"]
            found.append(Found(group, inputs if self._input.is_small else None, fields["codes"]))
        labels, family = Labels((np.arange(len(rows)),)), model._task.family
        codes = self._input.explain(
            rows, found, family=family, row_bias=bias, labels=labels, note=model._describe()
        )
        basis = _backend.to_host(model.network.head.shared_atoms())
        parts = FactoredParts.of(codes, basis, gap)
        return parts.named(model.class_names if self._names is None else self._names)

    def scores(self, arrays: list[Array]) -> Array:
        return np.asarray(self._model._scores(arrays[0]), float)
