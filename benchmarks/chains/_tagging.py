"""What the tagging benchmarks share: batching, training and scoring."""

import keras
import numpy as np

import cen


class Batches(keras.utils.PyDataset):
    """Sequences of similar length, padded with zeros to a few shapes, in a new order each epoch.

    A sequence is a tuple of arrays with the tags last. `prepare` turns padded inputs into a batch.
    """

    def __init__(self, sequences, size, lengths, prepare=tuple):
        super().__init__()
        self.size, self.prepare, self.rng = size, prepare, np.random.default_rng(0)
        self.buckets = {}
        for sequence in sequences:
            steps = next(length for length in lengths if length >= len(sequence[-1]))
            self.buckets.setdefault(steps, []).append(sequence)
        self.on_epoch_end()

    def on_epoch_end(self):
        self.batches = []
        for steps, members in self.buckets.items():
            self.rng.shuffle(members)
            self.batches += [
                (steps, members[i : i + self.size]) for i in range(0, len(members), self.size)
            ]
        self.rng.shuffle(self.batches)
        # Keras takes a length for fixed if the first two batches share it.
        other = next((i for i, one in enumerate(self.batches) if one[0] != self.batches[0][0]), 0)
        self.batches.insert(1, self.batches.pop(other))

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, position):
        steps, members = self.batches[position]
        padded = [np.zeros((self.size, steps, *a.shape[1:]), a.dtype) for a in members[0]]
        for row, sequence in enumerate(members):
            for target, array in zip(padded, sequence, strict=True):
                target[row, : len(array)] = array
        return self.prepare(padded[:-1]), padded[-1]


def fit(model, batches, epochs, rate):
    schedule = keras.optimizers.schedules.CosineDecay(rate, epochs * len(batches))
    model.compile(keras.optimizers.Adam(schedule), cen.losses.CRFLoss())
    model.fit(batches, epochs=epochs, verbose=0)


def error(model, batches, change=lambda inputs: inputs):
    """The share of real steps with a wrong tag, in percent."""
    tagger = keras.Model(model.input, cen.layers.CRFDecoder()(model.output))
    wrong = total = 0
    for position in range(len(batches)):
        inputs, tags = batches[position]
        predicted = tagger.predict_on_batch(change(inputs))
        wrong += np.sum((predicted != tags) & (predicted >= 0))
        total += np.sum(predicted >= 0)
    return 100 * wrong / total


def shuffle_attributes(inputs):
    """Shuffles the last input across the batch's real steps."""
    attributes = inputs[-1].copy()
    real = attributes.any(axis=-1)
    attributes[real] = np.random.default_rng(0).permutation(attributes[real])
    return (*inputs[:-1], attributes)
