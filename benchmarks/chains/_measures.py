"""The measures of chains.speed, for the current back end."""

import json
import time

import numpy as np

ROWS, STEPS, TAGS = 64, 100, 17


def problem(rows, steps):
    rng = np.random.default_rng(0)
    mask = np.arange(steps) < rng.integers(steps // 2, steps + 1, (rows, 1))
    scores = rng.standard_normal((rows, steps, TAGS), "float32")
    return (
        scores,
        rng.standard_normal((TAGS, TAGS), "float32"),
        rng.integers(TAGS, size=mask.shape),
        mask,
    )


def ours(*arrays):
    """Returns functions for (loss, gradients) and for the best paths."""
    import keras

    from cen.explanations import log_partition, path_score, viterbi

    def loss(scores, transitions, tags, mask):
        own = path_score(scores, transitions, tags, mask)
        return keras.ops.mean(log_partition(scores, transitions, mask) - own)

    if keras.backend.backend() == "jax":
        import jax

        train, decode = jax.jit(jax.value_and_grad(loss, (0, 1))), jax.jit(viterbi)
    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        @tf.function(jit_compile=True)
        def train(*tensors):
            with tf.GradientTape() as tape:
                tape.watch(tensors[:2])
                value = loss(*tensors)
            return value, tape.gradient(value, tensors[:2])

        decode = tf.function(viterbi, jit_compile=True)
    else:
        import torch

        def train(*tensors):
            value = loss(*(one.requires_grad_() for one in tensors[:2]), *tensors[2:])
            return value.detach(), torch.autograd.grad(value, tensors[:2])

        decode = torch.no_grad()(viterbi)
    tensors = [keras.ops.convert_to_tensor(array) for array in arrays]
    return (
        lambda: keras.tree.map_structure(np.asarray, train(*tensors)),
        lambda: np.asarray(decode(*tensors[:2], tensors[3])),
    )


def peer(*arrays):
    import torch
    from torchcrf import CRF

    scores, transitions, tags, mask = map(torch.tensor, arrays)
    crf = CRF(TAGS, batch_first=True)
    zeros = torch.zeros(TAGS)
    crf.load_state_dict(
        {"transitions": transitions, "start_transitions": zeros, "end_transitions": zeros}
    )

    def train():
        value = -crf(scores.requires_grad_(), tags, mask, reduction="mean")
        return value.detach(), torch.autograd.grad(value, (scores, crf.transitions))

    return train, torch.no_grad()(lambda: crf.decode(scores, mask))


def medians(*functions, rounds=30):
    """Milliseconds for each function, after a warm-up."""
    times = np.zeros((rounds + 2, len(functions)))
    for turn, position in np.ndindex(times.shape):
        time.sleep(0.02)  # lets the other library's threads stop spinning
        start = time.perf_counter()
        functions[position]()
        times[turn, position] = time.perf_counter() - start
    return list(1000 * np.median(times[2:], axis=0))


def measure():
    arrays = problem(ROWS, STEPS)
    (their_train, their_decode), (train, decode) = peer(*arrays), ours(*arrays)
    np.testing.assert_allclose(train()[0], their_train()[0], rtol=1e-5)
    np.testing.assert_allclose(train()[1][1], their_train()[1][1], atol=1e-3)
    assert decode()[arrays[3]].tolist() == [tag for path in their_decode() for tag in path]
    long = medians(*(ours(*problem(1, steps))[0] for steps in (1000, 10_000)), rounds=3)
    return [*medians(train, their_train), *medians(decode, their_decode), long[1] / long[0]]


if __name__ == "__main__":
    print(json.dumps(measure()))
