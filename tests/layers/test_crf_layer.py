"""ContextualCRF with its loss, metric and decoder."""

import keras
import numpy as np
import pytest
from helpers import (
    BACKEND,
    enumerate_chain,
    information,
    make_encoder,
    normal,
    numpy,
    run_python,
    scramble,
    training_penalty,
    wrap,
)
from numpy.testing import assert_allclose, assert_array_equal

import cen
from cen.layers import ContextualCRF, CRFDecoder, DictionaryEncoder, bio_transitions
from cen.losses import CRFLoss
from cen.metrics import CRFAccuracy

pytestmark = pytest.mark.tensor
PAD, FIRST, SECOND = [0, 0], [2, 0], [0, 3]


def plain(**options):
    """A plain CRF whose attributes are its scores, with the worked example's transitions."""
    layer = ContextualCRF(2, encoder=DictionaryEncoder(1), **options)
    model = keras.Sequential([keras.Input((None, 2)), keras.layers.Masking(), layer])
    layer.kernel.assign(np.eye(2))
    layer.transitions.assign(np.array([[[0, -1], [0.5, 0]]]))
    model.compile("sgd", CRFLoss(), metrics=[CRFAccuracy()])
    return model


def floats(values):
    return np.array(values, "float32")


@pytest.mark.parametrize(
    ("steps", "labels", "loss"),
    [
        ([FIRST, SECOND], [0, 1], 0.4275),
        ([PAD, FIRST, SECOND], [-100, 0, 1], 0.4275),
        ([FIRST, SECOND, PAD], [0, 1, -1], 0.4275),
        ([FIRST, PAD, SECOND], [0, -1, 1], 0.4275),
        ([[1, 0]], [0], 0.3133),
        ([[1, 0], PAD, PAD], [0, -1, -1], 0.3133),
        ([PAD, PAD], [-1, -1], 0),
    ],
)
def test_worked_examples(steps, labels, loss):
    output = plain()(floats([steps]))
    assert numpy(CRFLoss()(np.array([labels]), output)) == pytest.approx(loss, abs=1e-4)
    assert_array_equal(numpy(CRFDecoder()(output)), np.maximum([labels], -1))
    assert numpy(CRFDecoder("log_probability")(output)) == pytest.approx(-loss, abs=1e-4)


def test_as_many_rows_as_steps_with_an_empty_row():
    model, labels = plain(), np.array([[0, 1, -1], [-1, -1, -1], [1, 0, 0]])
    steps = floats([[FIRST, SECOND, PAD], [PAD] * 3, [PAD, [1, 0], PAD]])
    weighted = model.test_on_batch(steps, labels, sample_weight=floats([1, 5, 2]))[0]
    assert weighted == pytest.approx((0.4275 + 2 * 0.3133) / 3, abs=1e-4)
    model.reset_metrics()
    assert_allclose(model.train_on_batch(steps, labels), [(0.4275 + 0.3133) / 3, 1], atol=1e-4)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())
    labels[0, 0] = 1
    assert numpy(CRFAccuracy()(labels, model(steps))) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="whole sequences"):
        CRFLoss()(labels, model(steps), sample_weight=np.ones((3, 3)))


@pytest.mark.parametrize(("labels", "message"), [([0, 2], "integer tag"), ([1, 0], "Repair")])
def test_bad_labels_never_give_a_number(labels, message):
    model = plain(allowed_transitions=[[True, True], [False, True]])
    batch = floats([[FIRST, SECOND]]), np.array([labels])
    with pytest.raises(ValueError, match=message):
        CRFLoss()(batch[1], model(batch[0]))
    if BACKEND == "jax":
        assert np.isnan(model.train_on_batch(*batch)[0])
    else:
        with pytest.raises(Exception, match=message):
            model.train_on_batch(*batch)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


@pytest.mark.parametrize(
    ("encoder", "axes"),
    [("deterministic", ()), ("dictionary", ()), ("dictionary", (4,)), ("mixture", ())],
)
def test_constrained_layers_equal_enumeration_of_their_explanations(encoder, axes):
    rng = np.random.default_rng(0)
    allowed = bio_transitions(["O", "B-X", "I-X"])
    allowed[1, -1] = False  # B-X may not end a sequence
    layer = ContextualCRF(3, encoder=make_encoder(encoder), allowed_transitions=allowed)
    context, x, real = keras.Input((*axes, 2)), keras.Input((4, 3)), keras.Input((4,), dtype="bool")
    model = keras.Model([context, x, real], layer(x, context=context, attributes_mask=real))
    inputs = [normal(12, *axes, 2), normal(12, 4, 3), rng.random((12, 4)) < 0.7]
    output = scramble(model, scale=1).predict_on_batch(inputs)
    explanation = cen.explain(model, inputs)
    decoded = {m: numpy(CRFDecoder(m)(output)) for m in ("tags", "marginals", "log_probability")}
    assert_array_equal(explanation.tags, decoded["tags"])

    labels, likelihoods = [], []
    for row, mask in enumerate(inputs[2]):
        experts = explanation[row].components or [explanation[row]]
        gate = explanation.attention[row] if encoder == "mixture" else np.ones(1)
        chains = [enumerate_chain(one.scores, one.transitions, mask) for one in experts]
        paths, joint = chains[0].paths, gate[:, None] * [one.probabilities for one in chains]
        probabilities = joint.sum(axis=0)
        for path in paths[probabilities > 0]:
            route = [-1, *path[mask], -1]
            assert allowed[route[:-1], route[1:]].all()
        marginals = np.tensordot(gate, [one.marginals for one in chains], axes=1)
        assert_allclose(decoded["marginals"][row], marginals, atol=1e-5)
        best = max((one.totals.argmax() for one in chains), key=lambda i: probabilities[i])
        assert_array_equal(decoded["tags"][row], paths[best])
        assert decoded["log_probability"][row] == pytest.approx(
            np.log(probabilities[best]), abs=1e-4
        )
        if encoder == "mixture":
            assert_allclose(
                explanation.posterior[row], joint[:, best] / probabilities[best], atol=1e-4
            )
        drawn = rng.choice(np.flatnonzero(probabilities))
        labels.append(paths[drawn])
        likelihoods.append(probabilities[drawn])
    losses = numpy(CRFLoss(reduction=None)(np.array(labels), output))
    assert_allclose(losses, -np.log(likelihoods), atol=1e-4)


def test_entropy_uses_the_marginals_of_real_steps():
    regularizer = cen.regularizers.ConditionalEntropy(1, estimator="atoms")
    layer = ContextualCRF(
        3,
        encoder=DictionaryEncoder(3, balance=0),
        entropy_regularizer=regularizer,
        attributes_first=False,
    )
    scramble(wrap(layer, (4, 2), (4, 3)), scale=1)
    x, context, real = normal(5, 4, 3), normal(5, 4, 2), normal(5, 4) > -0.5
    marginals = numpy(CRFDecoder("marginals")(layer(x, context=context, attributes_mask=real)))
    joint = numpy(layer.encoder(context))[real].T @ marginals[real] / real.sum()
    x[~real] = np.nan
    penalty = training_penalty(layer, x, context=context, attributes_mask=real)
    assert penalty == pytest.approx(information(joint), abs=1e-5)


def test_ten_thousand_steps_keep_their_precision():
    length = 1000 if BACKEND == "torch" else 10_000  # PyTorch loops in Python
    model, steps = plain(), 5 * normal(1, length, 2)
    model.layers[-1].transitions.assign(np.zeros((1, 2, 2)))  # independent steps: a closed form
    probabilities = np.exp(steps) / np.exp(steps).sum(axis=2, keepdims=True)
    reader = keras.Model(model.inputs[0], CRFDecoder("marginals")(model.outputs[0]))
    assert_allclose(reader.predict_on_batch(steps), probabilities, atol=1e-5)
    assert model.predict_on_batch(steps).size < 4 * length
    loss, accuracy = model.train_on_batch(steps, steps.argmax(axis=2))
    assert loss == pytest.approx(-np.log(probabilities.max(axis=2)).sum(), rel=1e-4)
    assert accuracy == 1
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


@pytest.mark.parametrize(
    "jit_compile", {"torch": [False], "jax": [True]}.get(BACKEND, [False, True])
)
def test_one_model_takes_different_lengths_in_turn(jit_compile):
    x = keras.Input((None, 3))
    layer = ContextualCRF(3, entropy_regularizer=cen.regularizers.ConditionalEntropy(num_samples=2))
    model = scramble(keras.Model(x, layer(x)))
    tagger = keras.Model(x, CRFDecoder()(model.output))
    model.compile("sgd", CRFLoss(), metrics=[CRFAccuracy()], jit_compile=jit_compile)
    tagger.compile(jit_compile=jit_compile)
    for steps in (3, 1):
        assert np.isfinite(model.train_on_batch(normal(2, steps, 3), np.zeros((2, steps)))[0])
        row = cen.explain(tagger, normal(2, steps, 3))[0]
        truth = enumerate_chain(row.scores, row.transitions, row.mask)
        tags = tagger.predict_on_batch(normal(2, steps, 3))
        assert_array_equal(tags[0], truth.paths[truth.totals.argmax()])


RESUME = """
import sys, cen, keras, numpy as np
model = keras.saving.load_model(sys.argv[1])
history = model.fit(np.ones((1, 2, 2)), np.array([[0, 1]]), epochs=2, verbose=0).history
print(*history["loss"], *history["crf_accuracy"])
"""


def test_a_compiled_model_resumes_in_a_new_process(tmp_path):
    model = plain(allowed_transitions=np.triu(np.ones((2, 2))), transition_regularizer="l2")
    model.compile(keras.optimizers.Adam(0.1), CRFLoss(), metrics=[CRFAccuracy()])
    model.fit(floats([[FIRST, SECOND]]), np.array([[1, 1]]), verbose=0)
    model.save(tmp_path / "crf.keras")
    history = model.fit(np.ones((1, 2, 2)), np.array([[0, 1]]), epochs=2, verbose=0).history
    resumed = floats(run_python(RESUME, tmp_path / "crf.keras").split())
    assert_allclose(resumed, history["loss"] + history["crf_accuracy"], rtol=1e-5)


def test_bio_transitions():
    allowed = bio_transitions(["O", "B-A", "I-A", "B-B", "I-B"])
    assert np.flatnonzero(allowed[:, 2]).tolist() == [1, 2]
    assert np.flatnonzero(allowed[:, 4]).tolist() == [3, 4]
    assert allowed[:, [0, 1, 3, 5]].all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bio_transitions(["O", "S-A"]), "'S-A'"),
        (lambda: bio_transitions(["O", "I-A"]), "Add 'B-A'"),
        (lambda: ContextualCRF(2, allowed_transitions=[(0, 1), (1, 1)]), "list of pairs"),
        (lambda: ContextualCRF(2, allowed_transitions=np.zeros((2, 2))), "allows no sequence"),
        (lambda: wrap(ContextualCRF(2)), r"\(rows, steps, attributes\)"),
        (lambda: wrap(ContextualCRF(2, encoder="mixture"), (3, 2), (3, 2)), "one context for each"),
        (lambda: CRFLoss()(np.zeros((1, 2)), np.zeros((1, 2, 2))), "output of a ContextualCRF"),
        (lambda: CRFLoss()(np.zeros((1, 2, 2)), plain()(floats([[FIRST, SECOND]]))), "one-hot"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def scored(scores):
    """A plain CRF's output for the given scores, with random transitions."""
    size = scores.shape[-1]
    layer = ContextualCRF(size, encoder=DictionaryEncoder(1), use_bias=False)
    layer.build(scores.shape)
    layer.set_weights([np.eye(size), normal(1, size, size)])
    return layer(keras.ops.convert_to_tensor(scores))


@pytest.mark.parametrize("encoder", ["dictionary", "mixture"])
def test_tag_weights_equal_the_weighted_chain_rule(encoder):
    attributes, weights = normal(3, 4, 3), np.array([1, 5, 0.5])
    attributes[1, 1] = attributes[2, 3] = 0
    context, steps = keras.Input((2,)), keras.Input((4, 3))
    layer = ContextualCRF(3, encoder=make_encoder(encoder))
    output = layer(keras.layers.Masking()(steps), context=context)
    model, inputs = scramble(keras.Model([context, steps], output)), [normal(3, 2), attributes]
    tags = np.random.default_rng(0).integers(3, size=(3, 4))
    expected = []
    for row, own in zip(cen.explain(model, inputs), tags, strict=True):
        experts = [
            enumerate_chain(one.scores, one.transitions, one.mask)
            for one in row.components or [row]
        ]
        gate = row.attention if row.components else [1]
        mass = sum(share * one.probabilities for share, one in zip(gate, experts, strict=True))
        prefixes = mass @ np.cumprod((experts[0].paths == own)[:, row.mask], axis=1)
        expected.append(-weights[own[row.mask]] @ np.diff(np.log(prefixes), prepend=0))
    chains = model.predict_on_batch(inputs)
    loss = CRFLoss.from_config(CRFLoss(tag_weights=weights, reduction=None).get_config())
    assert_allclose(numpy(loss(tags, chains)), expected, rtol=1e-4)
    plain_loss = numpy(CRFLoss()(tags, chains))
    assert numpy(CRFLoss(tag_weights=[1, 1, 1])(tags, chains)) == pytest.approx(plain_loss, 1e-5)
    model.compile("sgd", CRFLoss(tag_weights=weights))
    model.train_on_batch(inputs, tags)
    assert numpy(loss(tags, model.predict_on_batch(inputs))).mean() < np.mean(expected)


def test_a_rare_tag_costs_the_same_at_any_step_and_class_weight_is_refused():
    model = keras.Sequential([keras.Input((4, 2)), ContextualCRF(2, kernel_initializer="zeros")])
    x, y = np.ones((2, 4, 2)), np.array([[0, 1, 0, 0], [0, 0, 0, 1]])
    losses = CRFLoss(tag_weights=[1, 10], reduction=None)(y, model.predict_on_batch(x))
    assert_allclose(numpy(losses), 13 * np.log(2), rtol=1e-5)
    with pytest.raises(ValueError, match="each of the 2 tags"):
        CRFLoss(tag_weights=[1, 2, 3])(y, model.predict_on_batch(x))
    with pytest.raises(ValueError, match="must be a list"):
        CRFLoss(tag_weights={1: 10})
    model.compile("sgd", CRFLoss())
    with pytest.raises(ValueError, match="tag_weights"):
        model.fit(x, y, class_weight={0: 1, 1: 10}, verbose=0)


def test_the_loss_of_confident_chains_survives_rounded_products(monkeypatch):
    scores = 40 * normal(32, 100, 4)
    chains = scored(scores)
    tags = numpy(CRFDecoder()(chains))
    exact = numpy(CRFLoss(reduction=None)(tags, chains))

    def rounded(product):  # float16 has the ten mantissa bits of TF32
        def cut(one):
            cast = keras.ops.cast
            return one if isinstance(one, str) else cast(cast(one, "float16"), "float32")

        return lambda *arguments: product(*map(cut, arguments))

    for name in ("matmul", "einsum"):
        monkeypatch.setattr(keras.ops, name, rounded(getattr(keras.ops, name)))
    losses = numpy(CRFLoss(reduction=None)(tags, chains))
    assert losses.min() >= 0
    assert_allclose(losses, exact, atol=1e-6)
    sure = scored(1e3 * np.eye(4, dtype="float32")[tags] + scores)
    assert numpy(CRFLoss(reduction=None)(tags, sure)).min() >= 0
