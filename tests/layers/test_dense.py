import keras
import numpy as np
import pytest
from helpers import BACKEND, ENCODERS, make_encoder, normal, numpy, scramble, share, wrap
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

import cen
from cen._linear import products
from cen.constraints import AtomConstraint
from cen.layers import ContextualDense, DictionaryEncoder, MixtureEncoder, VariationalEncoder
from cen.regularizers import AttentionEntropy, ConditionalEntropy

pytestmark = pytest.mark.tensor


def train(data, layer, loss, epochs, rate=0.02):
    context = keras.Input(data.context.shape[1:])
    attributes = keras.Input(data.attributes.shape[1:])
    h = keras.layers.Dense(32, "relu")(context)
    model = keras.Model([context, attributes], layer(attributes, context=h))
    model.compile(keras.optimizers.Adam(rate), loss)
    model.fit(data.inputs, data.targets, epochs=epochs, batch_size=100, verbose=0)
    return model


@pytest.mark.parametrize("shape", [(8, 3), (8, 4, 3)])
def test_one_atom_trains_exactly_like_dense(shape):
    def options():
        return {
            "kernel_initializer": keras.initializers.GlorotUniform(seed=1),
            "kernel_regularizer": keras.regularizers.L1L2(0.1, 0.2),
            "kernel_constraint": keras.constraints.MaxNorm(0.5),
        }

    x, y, results = normal(*shape), normal(*shape[:-1], 2), []
    for layer in (
        keras.layers.Dense(2, "tanh", **options()),
        ContextualDense(2, "tanh", encoder=DictionaryEncoder(1), **options()),
    ):
        model = keras.Sequential([keras.Input(shape[1:]), layer])
        model.compile("adam", "mse")
        losses = model.fit(x, y, epochs=3, shuffle=False, verbose=0).history["loss"]
        results.append([losses, model.predict_on_batch(x), *model.get_weights()])
    for expected, actual in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_each_atom_is_initialised_as_a_dense_kernel():
    layer = ContextualDense(
        10, kernel_initializer=keras.initializers.GlorotUniform(seed=1), attributes_first=False
    )
    atoms = cen.explain(wrap(layer, (4,), (50,)), [normal(1, 4), normal(1, 50)]).atoms
    assert_allclose(np.abs(atoms).max(axis=(1, 2)), np.sqrt(6 / 60), rtol=0.03)
    assert len(np.unique(atoms[:, 0, 0])) == 16


def test_mixture_likelihood_is_equation_7_11():
    layer = ContextualDense(4, "log_softmax", encoder=MixtureEncoder(5))
    model = scramble(wrap(layer), scale=1.5)
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    context, attributes, labels = normal(20, 4), normal(20, 3), np.arange(20) % 4
    kernel, bias, gate_kernel, gate_bias, _ = layer.get_weights()

    gate = special.softmax(context @ gate_kernel + gate_bias, axis=1)
    experts = special.softmax((attributes @ kernel + bias).reshape(20, 5, 4), axis=2)
    likelihood = (gate * experts[np.arange(20), :, labels]).sum(axis=1)
    loss = model.test_on_batch([context, attributes], labels)
    assert loss == pytest.approx(-np.log(likelihood).mean(), abs=1e-5)

    predicted = np.einsum("nk,nkc->nc", gate, experts).argmax(axis=1)
    joint = gate * experts[np.arange(20), :, predicted]
    posterior = cen.explain(model, [context, attributes]).posterior
    assert_allclose(posterior, joint / joint.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("seed", share(range(12)))
def test_both_contraction_orders_equal_the_definition(seed):
    rows, steps, width, count, outputs = np.random.default_rng(seed).integers(1, 6, 5)
    atoms = normal(width, count, outputs)
    for attribute_axes, code_axes in [((), ()), ((steps,), (1,)), ((steps,), (steps,))]:
        attributes, codes = normal(rows, *attribute_axes, width), normal(rows, *code_axes, count)
        actual = products.scores(*map(keras.ops.convert_to_tensor, (attributes, codes, atoms)))
        expected = np.einsum("...d,...k,dku->...u", attributes, codes, atoms)
        assert_allclose(numpy(actual), expected, atol=1e-4)


def test_sparsemax_gives_exact_zeros_and_survives_huge_logits():
    model = scramble(wrap(ContextualDense(1, encoder=make_encoder("sparsemax", 8))))
    for scale in (10, 1e9):
        attention = cen.explain(model, [scale * normal(20, 4), normal(20, 3)]).attention
        assert (attention == 0).mean() > 0.5
        assert_allclose(attention.sum(axis=1), 1, atol=1e-5)


def test_variational_spread_matches_the_samples_of_training():
    layer = ContextualDense(
        1, encoder=VariationalEncoder(4), use_bias=False, attributes_first=False
    )
    model = scramble(wrap(layer))
    context, attributes = np.repeat(normal(1, 4), 20_000, axis=0), np.eye(3)[[1] * 20_000]
    sampled = numpy(model([context, attributes], training=True))
    std = cen.explain(model, [context[:1], attributes[:1]]).weights_std
    assert std[0, 1, 0] == pytest.approx(sampled.std(), rel=0.1)


@pytest.mark.skipif(BACKEND == "torch", reason="Keras has no sparse tensors on PyTorch")
@pytest.mark.parametrize("encoder", share(ENCODERS))
def test_sparse_attributes_equal_dense_ones(encoder):
    context, words = keras.Input((4,)), keras.Input((30,), sparse=True)
    layer = ContextualDense(
        1, "sigmoid", encoder=make_encoder(encoder), entropy_regularizer=ConditionalEntropy()
    )
    model = scramble(keras.Model([context, words], layer(words, context=context)))
    counts = sparse.random(10, 30, 0.2, "csr", "float32", random_state=0)
    model.compile("adam", "binary_crossentropy")
    model.fit([normal(10, 4), counts], np.arange(10) % 2, verbose=0)

    predictions = model.predict([normal(10, 4), counts], verbose=0)
    assert_allclose(predictions, numpy(layer(counts.toarray(), context=normal(10, 4))), atol=1e-5)
    explanation = cen.explain(model, [normal(10, 4), counts], batch_size=4)
    assert_allclose(explanation.attributes, counts.toarray())
    if explanation.is_exact:
        assert_allclose(special.expit(explanation.scores), predictions, atol=1e-5)


def test_a_mask_on_the_context_alone_reaches_the_loss_and_the_explanation():
    tokens, attributes = keras.Input((None,), dtype="int32"), keras.Input((None, 3))
    h = keras.layers.Embedding(5, 4, mask_zero=True)(tokens)
    model = keras.Model([tokens, attributes], ContextualDense(1)(attributes, context=h))
    model.compile(loss="mse")
    inputs = [np.array([[1, 2, 0], [3, 0, 0]]), normal(2, 3, 3)]
    targets = np.where(inputs[0][..., None] > 0, 1.0, 1000.0)
    assert model.test_on_batch(inputs, targets) == pytest.approx(1, abs=0.1)
    assert (cen.explain(model, inputs).mask == (inputs[0] > 0)).all()


def test_layers_given_one_encoder_do_not_share_its_weights(tmp_path):
    x, encoder = keras.Input((3,)), DictionaryEncoder(4)
    heads = [ContextualDense(1, encoder=encoder, name=name)(x) for name in "ab"]
    model = scramble(keras.Model(x, heads))
    model.save(tmp_path / "shared.keras")
    loaded = keras.saving.load_model(tmp_path / "shared.keras")
    assert model.get_layer("a").encoder is encoder is not model.get_layer("b").encoder
    assert model.get_layer("b").encoder.num_atoms == 4
    assert_allclose(loaded.predict_on_batch(normal(2, 3)), model.predict_on_batch(normal(2, 3)))


@pytest.mark.once
def test_varying_coefficients_are_recovered():
    data = cen.datasets.make_varying_coefficients(3000)
    model = train(data, ContextualDense(1, encoder="deterministic"), "mse", 20, rate=0.01)
    error = cen.explain(model, data.inputs).weights - data.true_weights
    assert np.sqrt(np.mean(error**2)) < np.sqrt(data.true_weights.var(axis=0).mean()) / 2.5


@pytest.mark.once
def test_true_regimes_can_be_read_from_a_large_dictionary():
    data = cen.datasets.make_label_leak(2000, leak=False)
    model = train(data, ContextualDense(1, "sigmoid"), "binary_crossentropy", 15)
    explanation = cen.explain(model, data.inputs)
    regimes = np.unique(data.true_weights[..., 0], axis=0) / 3
    atoms, shares = explanation.atoms[..., 0], explanation.attention.mean(axis=0)
    cosines = atoms / np.linalg.norm(atoms, axis=1, keepdims=True) @ regimes.T
    # Rounding decides whether an atom or two are left between the regimes.
    assert shares @ (cosines.max(axis=1) > 0.98) > 0.85  # the attention is on true regimes
    assert cosines.max(axis=0).min() > 0.98  # and every regime has an atom


@pytest.mark.once
def test_conditional_entropy_stops_spurious_explanations():
    data, shuffled = cen.datasets.make_label_leak(2000), {}
    for penalty in (None, ConditionalEntropy()):
        layer = ContextualDense(
            1, "sigmoid", encoder=DictionaryEncoder(8), entropy_regularizer=penalty
        )
        model = train(data, layer, "binary_crossentropy", 15)
        assert np.mean((model.predict_on_batch(data.inputs)[:, 0] > 0.5) == data.targets) > 0.97
        predicted = model.predict_on_batch([data.context, data.attributes[::-1].copy()])
        shuffled[penalty is not None] = np.mean((predicted[:, 0] > 0.5) == data.targets)
    assert shuffled[True] < 0.6 < 0.8 < shuffled[False]


def test_signs_hold_for_every_row_even_against_the_data():
    data = cen.datasets.make_varying_coefficients(1000)  # x5 has weight 1, and x6 has -0.5
    layer = ContextualDense(1, kernel_constraint=AtomConstraint(signs={5: -1, 6: -1, 0: 1}))
    weights = cen.explain(train(data, layer, "mse", 10), data.inputs).weights[..., 0]
    assert weights[:, [5, 6]].max() <= 0 <= weights[:, 0].min()
    assert weights[:, 6].mean() < -0.3


@pytest.mark.parametrize("attributes_first", [True, False])
def test_signs_for_each_class_hold_for_any_weights(attributes_first):
    constraint = AtomConstraint.from_config(AtomConstraint(signs={1: [-1, 1, 0]}).get_config())
    options = {"kernel_constraint": constraint, "attributes_first": attributes_first}
    model = wrap(ContextualDense(3, "softmax", **options))
    model = scramble(model) if attributes_first else model  # its atoms start out equal
    atoms = cen.explain(model, [normal(1, 4), normal(1, 3)]).atoms[:, 1]
    assert atoms[:, 0].max() <= 0 <= atoms[:, 1].min()
    assert atoms[:, 2].min() < 0 < atoms[:, 2].max()


@pytest.mark.once
def test_sparse_atoms_find_the_true_attributes():
    data = cen.datasets.make_label_leak(2000, leak=False)
    layer = ContextualDense(1, "sigmoid", kernel_constraint=AtomConstraint(max_nonzero=3))
    explanation = cen.explain(train(data, layer, "binary_crossentropy", 20), data.inputs)
    assert (explanation.atoms != 0).sum(axis=1).max() == 3
    favourite = explanation.atoms[explanation.attention.argmax(axis=1)]
    assert np.mean((favourite != 0) == (data.true_weights != 0)) > 0.95


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContextualDense(0), "`units` must be an integer"),
        (lambda: ContextualDense(1, "softmax"), "one unit is constant"),
        (lambda: ContextualDense(1, encoder="mixture"), "just the dictionary model"),
        (lambda: ContextualDense(1, encoder=keras.layers.Dense(2)), "goes before the layer"),
        (lambda: ContextualDense(1, entropy_regularizer=ConditionalEntropy()), "distribution"),
        (lambda: ContextualDense(1, entropy_regularizer="l2"), "ConditionalEntropy"),
        (
            lambda: ContextualDense(
                1, encoder="deterministic", entropy_regularizer=AttentionEntropy(1)
            ),
            "needs attention",
        ),
        (
            lambda: ContextualDense(1, encoder="deterministic", kernel_constraint="non_neg"),
            "would not carry over",
        ),
        (
            lambda: ContextualDense(3, "softmax", kernel_constraint=AtomConstraint(signs={0: 1})),
            "constrains nothing",
        ),
        (
            lambda: wrap(ContextualDense(1, kernel_constraint=AtomConstraint(signs={3: 1}))),
            "positions 0 to 2",
        ),
        (lambda: AtomConstraint(signs={0: 2}), "1, -1 or 0"),
        (lambda: DictionaryEncoder(attention="hard"), "sparsemax"),
        (lambda: ConditionalEntropy(-1), "zero or more"),
        (lambda: wrap(ContextualDense(1), (8, 8, 1)), r"Pool or flatten.*\(None, 8, 8, 1\)"),
        (lambda: wrap(ContextualDense(1), (8, 2)), "Pool or flatten"),
        (lambda: wrap(ContextualDense(1), (8, 2), (7, 3)), "same steps"),
        (lambda: ContextualDense(1)([keras.Input((3,)), keras.Input((3,))]), "context=context"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_sparsemax_is_the_projection_onto_the_simplex():
    logits = (normal(50, 5) * np.geomspace(0.1, 30, 50)[:, None]).astype("float32")
    logits[0], logits[1, :2] = 0, 3  # ties
    encoder = DictionaryEncoder(5, attention="sparsemax")
    encoder.build((None, 5))
    encoder.kernel.assign(4 * np.eye(5))
    for row, shares in zip(logits, numpy(encoder(logits)), strict=True):
        excess = lambda level, row=row: np.maximum(row - level, 0).sum() - 1  # noqa: E731
        level = optimize.brentq(excess, row.min() - 2, row.max())
        assert_allclose(shares, np.maximum(row - level, 0), atol=1e-5)
    assert np.isnan(numpy(encoder(logits * np.nan))).all()


@pytest.mark.skipif(BACKEND != "tensorflow", reason="XLA lacks only TensorFlow's sparse product")
@pytest.mark.parametrize("is_symbolic", [True, False])
def test_sparse_attributes_train_where_auto_turns_xla_on(is_symbolic, monkeypatch):
    import tensorflow as tf

    class Wrapped(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = ContextualDense(1)

        def call(self, inputs):
            return self.head(inputs[1], context=inputs[0])

    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
    inputs, model = [keras.Input((2,)), keras.Input((5,), sparse=True)], Wrapped()
    model = keras.Model(inputs, model.call(inputs)) if is_symbolic else model
    model.compile(keras.optimizers.SGD(0.1), "mse")
    assert model.jit_compile != is_symbolic
    data = [normal(8, 2), sparse.csr_matrix(normal(8, 5))]
    losses = model.fit(data, np.ones(8), epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX sets the precision of single products")
def test_products_ask_for_full_precision():
    import jax

    layer = ContextualDense(2)
    layer(normal(3, 4))
    program = str(jax.make_jaxpr(layer)(normal(3, 4)))
    assert program.count("precision=(Precision.HIGHEST") == program.count("dot_general") > 0
