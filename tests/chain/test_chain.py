"""The chain functions, against enumeration of all paths."""

import keras
import numpy as np
import pytest
from helpers import BACKEND, enumerate_chain, normal, numpy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from cen.explanations import log_partition, marginals, path_score, viterbi

pytestmark = pytest.mark.tensor
SCORES, TRANSITIONS = np.array([[[2.0, 0], [0, 3]]]), np.array([[0, -1], [0.5, 0]])


@pytest.mark.parametrize("seed", range(12 if BACKEND == "torch" else 6))
def test_random_lengths_masks_and_constraints(seed):
    rng = np.random.default_rng(seed)
    rows, steps, size, scale = 8, rng.integers(1, 6), rng.integers(2, 5), rng.choice([1, 100])
    scores = scale * normal(rows, steps, size, seed=seed)
    transitions = scale * normal(rows if seed % 2 else 1, size, size, seed=seed)
    if seed % 3:
        transitions[rng.random(transitions.shape) < 0.4] = -np.inf
        scores[rng.random(scores.shape) < 0.2] = -np.inf
    mask = rng.random((rows, steps)) < 0.7
    mask[0], scores[~mask] = False, np.nan
    given = transitions if seed % 2 else transitions[0]
    tags = rng.integers(size, size=(rows, steps))

    results = [numpy(f(scores, given, mask)) for f in (log_partition, marginals, viterbi)]
    totals = numpy(path_score(scores, given, np.where(mask, tags, -100), mask))
    for row, (partition, probabilities, path) in enumerate(zip(*results, strict=True)):
        truth = enumerate_chain(scores[row], transitions[row % len(transitions)], mask[row])
        assert_allclose(partition, truth.log_partition, atol=1e-5 * scale)
        assert_allclose(probabilities, truth.marginals, atol=1e-5)
        assert_array_equal(path, truth.paths[truth.totals.argmax()] if partition > -np.inf else -1)
        position = (truth.paths == np.where(mask[row], tags[row], -1)).all(axis=1).argmax()
        assert_allclose(totals[row], truth.totals[position], atol=1e-5 * scale)


def test_worked_example():
    assert numpy(log_partition(SCORES, TRANSITIONS)) == pytest.approx(4.4275, abs=1e-4)
    assert numpy(path_score(SCORES, TRANSITIONS, np.array([[0, 1]]))) == pytest.approx(4)
    assert_allclose(numpy(marginals(SCORES, TRANSITIONS))[0, :, 0], [0.7404, 0.1080], atol=1e-4)
    assert_array_equal(numpy(viterbi(SCORES, TRANSITIONS)), [[0, 1]])


@pytest.mark.parametrize("tag", [2, -1, 0.5])
def test_a_tag_out_of_range_is_nan(tag):
    assert np.isnan(numpy(path_score(SCORES, TRANSITIONS, np.array([[0, tag]])))).all()


def test_nan_scores_are_not_decoded_to_a_tag():
    scores = np.concatenate([SCORES, SCORES * [np.nan, 1]])
    assert_array_equal(numpy(viterbi(scores, TRANSITIONS)), [[0, 1], [-1, -1]])
    assert np.isnan(numpy(marginals(scores, TRANSITIONS))[1]).all()


def test_half_precision_is_promoted():
    scores = keras.ops.cast(normal(1, 100, 3), "bfloat16")
    expected = special.logsumexp(numpy(keras.ops.cast(scores, "float32")), axis=2).sum()
    assert numpy(log_partition(scores, np.zeros((3, 3)))) == pytest.approx(expected, abs=1e-3)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="only TensorFlow traces unknown lengths")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_length_unknown_at_trace_time(jit_compile):
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec((None, None, 2))], jit_compile=jit_compile)
    def run(scores):
        with tf.GradientTape() as tape:
            tape.watch(scores)
            partition = log_partition(scores, TRANSITIONS)
        best = path_score(scores, TRANSITIONS, viterbi(scores, TRANSITIONS))
        return tape.gradient(partition, scores), marginals(scores, TRANSITIONS), best

    for steps in (3, 1, 5):
        scores = normal(1, steps, 2)
        truth = enumerate_chain(scores[0], TRANSITIONS, np.ones(steps, bool))
        gradient, probabilities, best = map(numpy, run(scores))
        assert_allclose([gradient[0], probabilities[0]], [truth.marginals] * 2, atol=1e-5)
        assert best == pytest.approx(truth.totals.max(), abs=1e-5)
