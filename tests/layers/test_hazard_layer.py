"""ContextualHazard and HazardLoss, against closed forms and known hazard ratios."""

import keras
import numpy as np
import pytest
from forms import FORMS
from helpers import BACKEND, normal, numpy, scramble, wrap
from numpy.testing import assert_allclose

import cen
from cen.layers import ContextualHazard, ContextualSurvival, DictionaryEncoder
from cen.losses import HazardLoss
from cen.survival import make_hazard_targets, make_time_grid

pytestmark = pytest.mark.tensor
LOGS = np.log([[[0.02, 0.05]]]).astype("float32")


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"time": 15, "event": 1}, 3.4457),
        ({"time": 15, "event": 0}, 0.45),
        ({"time": 15, "event": 1, "entry": 12}, 3.1457),
        ({"time": 10, "event": 1}, 0.2 - np.log(0.02)),
        ({"time": 0, "event": 1}, -np.log(0.02)),
        ({"time": 99, "event": 1}, 0.7),
        ({"time": 99, "event": 1, "entry": 50}, 0),
    ],
)
def test_reference_values(outcome, expected):
    loss = HazardLoss([10, 20])(make_hazard_targets(**outcome), LOGS)
    assert numpy(loss) == pytest.approx(expected, abs=1e-4)


def test_a_rival_cause_adds_its_hazard_and_rows_can_be_weighted():
    logs = np.log([[[0.02, 0.05], [0.1, 0.3]]] * 2)
    y = make_hazard_targets(time=[15, 5], event=[2, 0])
    each = [0.45 + 2.5 - np.log(0.3), 0.6]
    assert_allclose(numpy(HazardLoss([10, 20], reduction=None)(y, logs)), each, rtol=1e-5)
    weighted = HazardLoss([10, 20], reduction="sum")(y, logs, np.array([2.0, 3]))
    assert numpy(weighted) == pytest.approx(np.dot([2, 3], each), rel=1e-5)


def test_cutting_a_row_into_start_stop_rows_keeps_its_loss():
    rng, loss = np.random.default_rng(0), HazardLoss([1, 2.5, 4], reduction="sum")
    logs, time, event = normal(50, 2, 3), rng.uniform(0.1, 5, 50), rng.integers(3, size=50)
    cut = time * rng.uniform(0.1, 0.9, 50)
    pieces = make_hazard_targets(
        time=np.r_[cut, time], event=np.r_[0 * event, event], entry=np.r_[0 * cut, cut]
    )
    whole = loss(make_hazard_targets(time=time, event=event), logs)
    assert_allclose(numpy(loss(pieces, np.vstack([logs, logs]))), numpy(whole), rtol=1e-5)


@pytest.mark.parametrize("row", [[-1, 1, 0], [5, 2, 0], [5, 0.5, 0], [5, 1, 5], [np.nan, 0, 0]])
def test_invalid_targets_never_pass_silently(row):
    try:
        value = numpy(HazardLoss([10, 20])(np.array([row], "float32"), LOGS))
    except Exception as error:
        assert "make_hazard_targets" in str(error)  # noqa: PT017
    else:
        assert BACKEND == "jax"
        assert np.isnan(value)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"at or after.*positions 1, 2"):
        make_hazard_targets(time=[5, 5, 5], event=[1, 1, 0], entry=[0, 5, 6])
    with pytest.raises(ValueError, match="a cause from 1"):
        make_hazard_targets(time=[1, 0], event=[35.5, 12])
    with pytest.raises(ValueError, match="own `time_grid`"):
        HazardLoss([10, 20, 30])(np.ones((1, 2)), LOGS)
    with pytest.raises(ValueError, match="Only `CENHazard`"):
        ContextualHazard([1], proportional="auto")
    with pytest.raises(ValueError, match="each of the 2 causes"):
        ContextualHazard([1], num_causes=2, cause_names=["death"])
    with pytest.raises(ValueError, match="`entry` time"):
        wrap(ContextualHazard([1]), (4,), (5, 3))


@pytest.mark.parametrize("proportional", [True, False])
def test_a_weight_is_the_log_hazard_ratio_and_an_offset_adds(proportional):
    layer = ContextualHazard([1, 2, 4, 5, 9], num_causes=2, proportional=proportional, time_knots=3)
    inputs = [keras.Input((n,)) for n in (4, 3, 2)]
    model = scramble(keras.Model(inputs, layer(inputs[1], context=inputs[0], offset=inputs[2])))
    context, x, offset = normal(6, 4), normal(6, 3), normal(6, 2)
    before = model.predict_on_batch([context, x, 0 * offset])
    after = model.predict_on_batch([context, x + np.float32([0, 1, 0]), offset])
    explanation = cen.explain(model, [context, x, offset])
    weights = explanation.weights[:, 1].reshape(6, 2, -1)
    assert weights.shape[2] == (1 if proportional else 5)
    assert_allclose(after - before, weights + offset[..., None] + 0 * before, atol=1e-4)
    assert_allclose(weights[..., 1::2], (weights[..., :-1:2] + weights[..., 2::2]) / 2, atol=1e-5)
    risks = cen.survival.cumulative_incidence(before + offset[..., None], layer.time_grid, 3)
    assert_allclose(explanation.risk(3).scores, 100 * risks[..., 0], atol=1e-2)


def test_smoothness_penalises_steps_between_knots_within_a_cause():
    layer = ContextualHazard(
        [1, 2, 3, 4, 5], num_causes=2, time_knots=3, smoothness=0.5, encoder=DictionaryEncoder(1)
    )
    layer.build((None, 1))
    layer.kernel.assign([[0, 1, 3, 10, 10, 10]])
    layer(keras.ops.ones((4, 1)))
    assert numpy(sum(layer.losses)) == pytest.approx(0.5 * (1 + 4))


def cohort(rows, unit=1.0):
    """Most rows are censored, and the first column doubles the hazard."""
    rng, x = np.random.default_rng(0), normal(rows, 2)
    time = rng.exponential(50 * 2.0 ** -x[:, 0])
    return x, np.minimum(time, 10) * unit, time < 10


@pytest.mark.parametrize("unit", [0.001, 365])
@pytest.mark.once
def test_it_learns_hazard_and_ratio_without_any_start(unit):
    x, time, event = cohort(4000, unit)
    grid = make_time_grid(time, event, 8)
    layer = ContextualHazard(grid, proportional=True, encoder=DictionaryEncoder(1))
    model = keras.Sequential([keras.Input((2,)), layer])
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.03, 160)), HazardLoss(grid)
    )
    model.fit(x, make_hazard_targets(time=time, event=event), 250, 10, verbose=0)
    assert_allclose(cen.explain(model, x[:1]).weights[0, :, 0], [np.log(2), 0], atol=0.08)
    assert_allclose(np.exp(model.predict_on_batch(0 * x[:1])) * unit, 0.02, rtol=0.3)


def test_the_papers_layer_can_start_from_the_curve():
    x, time, event = cohort(600)
    event, grid = np.ones(600, bool), np.arange(5.0, 45, 5)  # most intervals are empty
    y = cen.survival.make_targets(time=time, event=event)

    def fit(is_started):
        model = keras.Sequential(
            [keras.Input((2,)), layer := ContextualSurvival(grid, attributes_first=False)]
        )
        if is_started:
            layer.start_from_baseline(time=time, event=event)
        model.compile("sgd", cen.losses.SurvivalLoss(grid))
        return model.fit(x, y, 600, verbose=0).history["loss"][0]

    assert fit(True) < fit(False) - 0.5


@pytest.mark.once
@pytest.mark.parametrize("encoder", ["dictionary", "mixture", DictionaryEncoder(1)])
def test_few_events_need_no_start_and_class_weight_is_refused(encoder):
    x, time, _ = cohort(3000)
    event, time = time < 2, np.minimum(time, 2)
    grid, y = make_time_grid(time, event, 10), cen.survival.make_targets(time=time, event=event)
    model = keras.Sequential([keras.Input((2,)), ContextualSurvival(grid, encoder=encoder)])
    model.compile("adam", cen.losses.SurvivalLoss(grid))
    model.fit(x, y, epochs=8, verbose=0)
    assert 1 - np.exp(model.predict_on_batch(x)[:, -1]).mean() == pytest.approx(
        event.mean(), rel=0.2
    )
    with pytest.raises(ValueError, match="`class_weight` misreads"):
        model.fit(x, y, class_weight={0: 1, 1: 5}, verbose=0)


@pytest.mark.parametrize("context", [(2,), (8, 2)])
@pytest.mark.parametrize("encoder", ["dictionary", "deterministic"])
def test_the_papers_layer_starts_with_half_of_the_rows_beyond_the_grid(context, encoder):
    layer = ContextualSurvival(np.arange(1, 9), encoder=encoder)
    logs = layer(np.zeros((1, 2), "float32"), context=np.ones((1, *context), "float32"))
    assert_allclose(np.exp(keras.ops.convert_to_numpy(logs))[0], [1 / 16] * 8 + [0.5], atol=1e-5)


def test_names_and_views():
    form = FORMS["hazards"]
    model = form.model("dictionary", cause_names=["<b>relapse", "death"], time_unit="years")
    explanation = cen.explain(model, form.inputs)
    assert explanation.output_names[3] == "death in [0, 1] years"
    assert "log hazard ratios" in repr(explanation)
    assert "<b>" not in explanation._repr_html_()
    found = explanation.by_context(0, output="death").sum(axis=1)
    assert_allclose(found, explanation.weights[:, 0, 3:].mean(axis=1), atol=1e-5)
    with pytest.raises(ValueError, match="choose one with `output=`: '<b>relapse', 'death'"):
        explanation.top_attributes()
    reasons = explanation.risk(2).top_attributes(1, output="death")
    assert set(reasons["output"]) == {"risk of death by 2 years"}
    with pytest.raises(ValueError, match="`risk`"):
        explanation.cumulative()


def test_a_mixture_that_was_stored_without_a_curve_loads(tmp_path):
    old, new = (
        wrap(ContextualSurvival([1, 2], encoder="mixture", attributes_first=one))
        for one in (False, True)
    )
    scramble(old).save_weights(tmp_path / "old.weights.h5")
    scramble(new, 1).load_weights(tmp_path / "old.weights.h5")
    inputs = [normal(3, 4), normal(3, 3)]
    assert_allclose(new.predict_on_batch(inputs), old.predict_on_batch(inputs), atol=1e-6)
