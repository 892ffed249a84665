"""Runs the classifier on damaged copies of some rows, and trains the head to predict that."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from cen import _backend, _memory, _progress
from cen._families import Family
from cen._types import Array, Tensor
from cen.models._existing.head import Head

COPIES, HELD_COPIES, GRID = 8, 24, 4
_EPOCHS, _STEPS, _MOST_EPOCHS, _MOST_HELD = 5, 600, 60, 200
_BATCH_PLACES, _RATE, _DECAY = 1024, 1e-3, 0.1
_LEAST_VARIANCE, _CHUNK_PIXELS = 0.0025, 2**23


class Example(NamedTuple):
    """One row, and what the classifier made of its copies."""

    states: Array  # (places, features), without padding
    is_part: Array  # (places,)
    gap: Array  # (outputs,): its logits, less the bias
    logits: Array
    kept: Array  # (copies, places): how much of each place a copy has
    gaps: Array  # (copies, outputs)


def tenth(rows: int) -> int:
    """How many of these rows are held out."""
    return min(max(rows // 10, 5), _MOST_HELD)


def draw_sets(parts: int, copies: int, rng: np.random.Generator) -> Array:
    """(copies, parts): sets of every size but none and all, each beside its complement."""
    sizes = rng.integers(1, parts, (copies // 2, 1))
    sets = rng.random((copies // 2, parts)).argsort(axis=1) < sizes
    return np.vstack([sets, ~sets])


def collect(
    kind: Any,
    rows: Array,
    chosen: Array,
    read_out: Callable[[Array, str], Iterator[tuple]],
    copies: int,
    rng: np.random.Generator,
    verbose: bool,
) -> list[Example]:
    """An example for each chosen row that has two parts or more."""
    partition, examples = kind.partition(rows, None, GRID), list[Example]()
    size = 512 if kind.is_small else max(1, _CHUNK_PIXELS // (copies * rows[0].size))
    chunks = np.split(chosen, range(size, len(chosen), size))
    for number, own in enumerate(
        _progress.track(chunks, len(chunks), "Removing", "batch", verbose)
    ):
        counts = np.array([len(partition.names([rows[[i]]])) for i in own])
        chunk, sets = rows[own[counts > 1]], [draw_sets(n, copies, rng) for n in counts[counts > 1]]
        if not sets:
            continue
        damaged = [partition.keeping([chunk[[i]]], one)[0] for i, one in enumerate(sets)]
        found = in_row_order(read_out(np.concatenate(damaged), "scores"))
        gaps = (found["scores"] - found["bias"]).reshape(len(sets), copies, -1)
        for group, inputs, fields in read_out(chunk, "states"):
            for line, i in enumerate(group):
                cover = kind.cover(partition, chunk[[i]], inputs, line)
                examples.append(_example(fields, line, sets[i] @ cover, gaps[i]))
        if not number:
            needed = sum(one.states.nbytes for one in examples) * len(chunks)
            _memory.require(needed, "The hidden states of all rows are kept, so fit on fewer.")
    return examples


def in_row_order(batches: Iterator[tuple]) -> dict[str, Array]:
    """Joins what was read out of batches of like length."""
    groups, _, fields = zip(*batches, strict=True)
    order = np.argsort(np.concatenate(groups))
    return {name: np.concatenate([one[name] for one in fields])[order] for name in fields[0]}


def _example(fields: dict[str, Array], line: int, kept: Array, gaps: Array) -> Example:
    is_read, limit = fields["is_read"][line] > 0, np.finfo("float16").max
    states = fields["states"][line, is_read].clip(-limit, limit).astype("float16")
    gap, logits = (fields[name][line] for name in ("gap", "logits"))
    is_part = fields["is_part"][line, is_read]
    return Example(states, is_part, gap, logits, kept[:, is_read].astype("float32"), gaps)


class _Trainer(keras.Model):
    """Predicts each copy's gap by the evidence of the places that it kept."""

    def __init__(self, head: Head, is_relative: bool) -> None:
        super().__init__(name="trainer", dtype="float32")
        self.head, self.is_relative = head, is_relative
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Tensor:
        codes = ops.matmul(inputs["kept"], self.head(inputs, training=training))
        predicted = self.head.evidence(codes, inputs["gap"])
        ours, true = (one / self.head.unit for one in (predicted, inputs["gaps"]))
        if self.is_relative:
            ours, true = (one - ops.mean(one, axis=2, keepdims=True) for one in (ours, true))

        def product(first: Tensor, second: Tensor) -> Tensor:
            return ops.sum(ops.mean(first * second, axis=1) * inputs["weights"], axis=1)

        error = product(ours - true, ours - true)
        # The squared error alone would neglect the rows whose scores move little.
        ours, true = (one - ops.mean(one, axis=1, keepdims=True) for one in (ours, true))
        spreads = (product(ours, ours) + _LEAST_VARIANCE) * (product(true, true) + _LEAST_VARIANCE)
        self.add_loss(ops.mean(error + (1 - product(ours, true) * ops.rsqrt(spreads)) / 2))
        return predicted


def _output_weights(example: Example, family: Family) -> Array:
    """Half is spread evenly over the outputs, and half as the row's own prediction is."""
    even = np.full(len(example.gap), 1 / len(example.gap))
    if not family.has_classes:
        return even
    predicted = family.predict(example.logits.astype(float)) + 1e-30
    return np.asarray((even + predicted / predicted.sum()) / 2)


def _batch(examples: Sequence[Example], family: Family) -> dict[str, Array]:
    places = max(len(one.states) for one in examples)
    places = places if len({len(one.states) for one in examples}) == 1 else -(-places // 8) * 8

    def padded(arrays: list[Array], axis: int = 0) -> Array:
        made = np.zeros((len(arrays), places, *np.moveaxis(arrays[0], axis, 0).shape[1:]), "f4")
        for line, one in zip(made, arrays, strict=True):
            line[: one.shape[axis]] = np.moveaxis(one, axis, 0)
        return np.moveaxis(made, 1, axis + 1)

    return {
        "states": padded([one.states for one in examples]),
        "is_read": padded([np.ones(len(one.states)) for one in examples]),
        "is_part": padded([one.is_part for one in examples]),
        "kept": padded([one.kept for one in examples], 1),
        "logits": np.array([one.logits for one in examples]),
        "gap": np.array([one.gap for one in examples]),
        "gaps": np.array([one.gaps for one in examples]),
        "weights": np.array([_output_weights(one, family) for one in examples], "float32"),
    }


def _groups(examples: Sequence[Example], rng: np.random.Generator) -> list[Array]:
    """Batches of rows of like length, each with about so many places, but eight rows or more."""
    lengths = np.array([len(one.states) for one in examples])
    order = np.lexsort([rng.random(len(lengths)), -(-lengths // 8)])
    size = int(np.clip(_BATCH_PLACES // lengths.mean(), 8, 32))
    return np.split(order, range(size, len(order), size))


def _dataset(examples: Sequence[Example], family: Family, rng: np.random.Generator) -> Any:
    def epoch() -> Iterator[dict[str, Array]]:
        rng.shuffle(groups := _groups(examples, rng))
        return (_batch([examples[i] for i in group], family) for group in groups)

    return _backend.dataset(epoch, len(_groups(examples, rng)), is_ragged=True)


def _start(head: Head, examples: Sequence[Example]) -> None:
    """Starts afresh, in the units of these rows."""
    count = sum(len(one.states) for one in examples)
    mean = sum(one.states.sum(axis=0, dtype=float) for one in examples) / count
    variance = sum(np.square(one.states - mean).sum(axis=0) for one in examples) / count
    gaps = np.array([one.gap for one in examples])
    head.restart(np.asarray(mean), 1 / np.sqrt(variance + 1e-3 * np.median(variance) + 1e-12), gaps)


def train(
    head: Head,
    examples: Sequence[Example],
    family: Family,
    epochs: int | None,
    rng: np.random.Generator,
    **options: Any,
) -> keras.callbacks.History:
    """Few rows need more epochs, and then a tenth of them choose the best one."""
    _start(head, examples)
    batches = len(_groups(examples, np.random.default_rng(0)))
    epochs = epochs or int(np.clip(_STEPS // batches, _EPOCHS, _MOST_EPOCHS))
    if epochs > _EPOCHS:
        shuffled = [examples[i] for i in rng.permutation(len(examples))]
        count = tenth(len(examples))
        stop = keras.callbacks.EarlyStopping(patience=epochs // 5 + 2, restore_best_weights=True)
        options["callbacks"] = [stop, *(options.get("callbacks") or ())]
        options["validation_data"] = _dataset(shuffled[:count], family, rng)
        examples = shuffled[count:]
    trainer, data = _Trainer(head, family.is_relative), _dataset(examples, family, rng)
    steps = epochs * len(data)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=_RATE, warmup_steps=steps // 20 + 1
    )
    trainer.compile(keras.optimizers.AdamW(rate, _DECAY, global_clipnorm=1.0))
    return trainer.fit(data, epochs=epochs, shuffle=False, **options)


def judge(head: Head, examples: Sequence[Example], family: Family) -> Array:
    """The rows that could be judged, and for their top outputs two means of sets r.

    The first is the evidence's, and the second that of the gap spread evenly.
    """
    trainer, found = _Trainer(head, family.is_relative), []
    for start in range(0, len(examples), 8):
        own = examples[start : start + 8]
        predicted = _backend.to_host(trainer(_batch(own, family)))
        for example, values in zip(own, predicted, strict=True):
            top = example.logits.argmax()
            true, ours, gap = (
                family.centre(one)[..., top] for one in (example.gaps, values, example.gap)
            )
            if np.ptp(true) > 1e-5 * np.abs(example.logits).max():
                even = example.kept.sum(axis=1) * gap
                found.append([np.corrcoef(v, true)[0, 1] if np.ptp(v) else 0 for v in (ours, even)])
    if not found:
        raise ValueError(
            "The classifier's scores do not change when parts are removed, so there is nothing to "
            "explain. Check its weights, and its `tokenizer` or `preprocess`."
        )
    return np.append(len(found), np.mean(found, axis=0))
