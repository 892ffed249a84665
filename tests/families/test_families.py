"""What every family promises, and that a new one needs no edit elsewhere."""

import pickle

import keras
import numpy as np
import pytest
from helpers import normal, numpy, wrap
from new_family import CloglogRegressor, cloglog
from numpy.testing import assert_allclose
from scipy import optimize, special
from tables import SMALL

import cen
from cen._families import REGISTERED, resolve
from cen._families.hazard import Hazard
from cen._families.mtlr import Mtlr
from cen.layers._penalties import Penalty

SURVIVAL = Mtlr(np.array([1, 2.5, 4]))
FAMILIES = {name: one for name, one in REGISTERED.items() if one.has_likelihood}
FAMILIES |= {"survival": SURVIVAL, "cumulative": SURVIVAL.cumulative()}
FAMILIES["hazard"] = Hazard(SURVIVAL.time_grid)
FAMILIES["proportional"] = Hazard(np.array([1, 4.0]), None, tuple("abc"), normal(3, 2) - 1.0)
SCORES = 0.7 * normal(200, 3).astype(float)
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def targets_for(family):
    rng = np.random.default_rng(0)
    if family.time_grid is not None:
        y = np.c_[rng.uniform(0, 5, 200), rng.integers(1 + max(1, len(family.causes())), size=200)]
    else:
        y = (
            rng.integers(3, size=(200, 1))
            if family.is_relative
            else rng.uniform(0.1, 0.9, (200, 3))
        )
    return family.check_targets(y, 3)


def slopes(function):
    steps = 1e-5 * np.eye(3)
    return np.stack([function(SCORES + h) - function(SCORES - h) for h in steps], axis=-1) / 2e-5


@pytest.mark.tensor
@every_family
def test_numpy_equals_keras(family):
    gate = special.softmax(normal(50, 4), axis=1)
    for function, arrays in [
        (family.predict, [SCORES]),
        (family.loss, [SCORES, targets_for(family)]),
        (family.mix, [SCORES.reshape(50, 4, 3), gate, np.log(gate)]),
        (family.as_table, [family.predict(SCORES)]),
    ]:
        tensors = [keras.ops.convert_to_tensor(one, "float32") for one in arrays]
        assert_allclose(numpy(function(*tensors)), function(*arrays), rtol=1e-4, atol=1e-5)
    for activation in family.activations:
        output = numpy(activation(keras.ops.convert_to_tensor(SCORES, "float32")))
        output = np.exp(output) if family.emits_logs else output
        assert_allclose(output, family.predict(SCORES), atol=1e-5)


@every_family
def test_gradient_and_curvature_equal_finite_differences(family):
    targets = targets_for(family)
    gradient = slopes(lambda scores: family.loss(scores, targets))
    assert_allclose(family.gradient(SCORES, targets), gradient, atol=1e-6)
    curvature = slopes(lambda scores: family.gradient(scores, targets))
    assert_allclose(family.curvature(SCORES, targets), curvature, atol=1e-6)


@every_family
def test_scores_come_back_and_the_start_is_nearly_the_best_constant(family):
    assert_allclose(family.to_scores(family.predict(SCORES)), family.centre(SCORES), atol=1e-6)
    targets = targets_for(family)

    def loss(scores):
        return family.loss(np.tile(scores, (200, 1)), targets).mean()

    assert loss(family.start(targets)) < optimize.minimize(loss, np.zeros(3)).fun + 2e-3


def test_an_unknown_name_raises():
    with pytest.raises(ValueError, match=r"must be one of.*'softmax'"):
        resolve("sofmax")


@pytest.mark.parametrize("kind", ["layer", "estimator"])
def test_a_new_family_works_everywhere(kind):
    x = normal(3000, 3)
    slope = np.sign(x[:, 0])
    chance = cloglog(slope * x[:, 1].clip(-2, 2) - 0.5)
    y = (np.random.default_rng(0).random(3000) < chance).astype("float32")
    if kind == "layer":
        model = wrap(cen.layers.ContextualDense(1, cloglog), (1,), (2,))
        inputs = [slope[:, None], x[:, 1:]]
        model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
        model.fit(inputs, y, epochs=8, batch_size=256, verbose=0)
        explanation, predicted = cen.explain(model, inputs), model.predict_on_batch(inputs)[:, 0]
    else:
        inputs = np.c_[slope, x[:, 1:]]
        model = CloglogRegressor(context=[0], attributes=[1, 2], **SMALL | {"max_epochs": 5})
        explanation, predicted = model.fit(inputs, y).explain(inputs), model.predict(inputs)
    explanation = pickle.loads(pickle.dumps(explanation))
    assert_allclose(cloglog(explanation.scores[:, 0]), predicted, atol=1e-5)
    assert_allclose(explanation.weights[:, 0, 0], slope, atol=0.25)
    assert "log cumulative hazard" in cen.analysis.plot_importance(explanation).get_xlabel()
    figures = cen.analysis.diagnose(model, inputs, y).to_frame()["value"]
    assert figures["R²"] == pytest.approx(1 - np.mean((predicted - y) ** 2) / y.var(), abs=1e-4)
    result = cen.analysis.compare_with_lime(model, inputs, rows=2, num_samples=200, num_seeds=1)
    assert_allclose(result.lime.weights, explanation.weights[:2], atol=1e-3)


def test_a_new_penalty_is_one_method():
    class SmallScores(Penalty):
        def _compute(self, forward):
            return self.factor * keras.ops.mean(forward.scores**2)

    layer = cen.layers.ContextualDense(
        1, encoder="deterministic", entropy_regularizer=SmallScores(2)
    )
    scores = numpy(layer(keras.ops.convert_to_tensor(normal(5, 3)), training=True))
    assert numpy(sum(layer.losses)) == pytest.approx(2 * np.mean(scores**2), rel=1e-5)
