"""Displays show the global weight, the change and the context's own part, in users' own units."""

import pickle

import keras
import numpy as np
import pytest
from helpers import normal, scramble, wrap
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

import cen
from cen.layers import ContextualDense

MEAN, SCALE = np.float32([60, 0.5, -3]), np.float32([15, 0.01, 2])
CONTEXT, RAW = normal(20, 4), MEAN + SCALE * normal(20, 3)


def printed(explanation):
    """{name: its numbers} of the table."""
    lines = (line.strip().split("  ") for line in repr(explanation).splitlines() if line[0] == " ")
    next(lines)
    return {name: [float(cell) for cell in cells if cell] for name, *cells in lines}


def normalization():
    return keras.layers.Normalization(mean=MEAN, variance=SCALE**2)


def test_a_printed_row_has_its_three_parts_and_they_add_up():
    row = cen.explain(scramble(wrap(ContextualDense(1))), [CONTEXT, normal(20, 3)])[2]
    table = printed(row)
    for position in range(3):
        value, shared, change, contribution = table[f"attribute {position}"]
        assert shared == pytest.approx(row.global_weights[position, 0], rel=1e-3)
        assert (shared + change) * value == pytest.approx(contribution, abs=2e-3)
    assert table["(context's own part)"] == pytest.approx(row.own, rel=1e-3)
    assert sum(one[-1] for one in table.values()) == pytest.approx(row.scores[0], abs=2e-3)
    assert "global weight" in row._repr_html_()


def test_a_plot_draws_the_global_part_as_a_bar_and_the_change_as_an_arrow():
    model = scramble(wrap(ContextualDense(1)))
    row = cen.explain(model, [CONTEXT, normal(20, 3)], scaler=(MEAN, SCALE))[2]
    ax = cen.analysis.plot_contributions(row)
    order = np.argsort(-np.abs(row.contributions[:, 0]))
    shared = (row.global_weights[:, 0] * row.attributes)[order]
    bars = [bar.get_width() for bar in ax.patches]
    assert_allclose(bars, [*shared, *row.own, *(row.bias - row.own)], atol=1e-5)
    tips = np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() in "<>"])
    assert_allclose(tips[np.argsort(tips[:, 1]), 0], row.contributions[order, 0], atol=1e-5)


def after_a_slice():
    table = keras.Input((7,))
    output = ContextualDense(1)(normalization()(table[:, 4:]), context=table[:, :4])
    return keras.Model(table, output), np.hstack([CONTEXT, RAW])


def subclassed():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.scale, self.head = normalization(), ContextualDense(1)
            self.scale.build((None, 3))

        def call(self, inputs):
            return self.head(self.scale(inputs[1]), context=inputs[0])

    model = Model()
    model([CONTEXT, RAW])
    return model, [CONTEXT, RAW]


def sequential():
    return keras.Sequential([keras.Input((3,)), normalization(), ContextualDense(1)]), RAW


def assert_in_own_units(row, raw):
    table = printed(pickle.loads(pickle.dumps(row)))
    for position in range(3):
        value, shared, change, contribution = table[f"attribute {position}"]
        assert value == pytest.approx(raw[position], rel=1e-3)
        assert shared == pytest.approx(row.global_weights[position, 0] / SCALE[position], rel=1e-3)
        expected = (shared + change) * (raw - MEAN)[position]
        assert contribution == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("make", [after_a_slice, subclassed, sequential])
def test_a_normalization_layer_gives_the_attributes_own_units(make):
    model, inputs = make()
    explanation = cen.explain(scramble(model), inputs)
    assert_in_own_units(explanation[1], RAW[1])
    assert_allclose(explanation.attributes, (RAW - MEAN) / SCALE, atol=1e-4)
    assert_allclose(explanation.to_shap().data[:, :-1], RAW, rtol=1e-4)
    ax = cen.analysis.plot_weight_against(explanation, 0, CONTEXT[:, 0])
    drawn = ax.collections[0].get_offsets()[:, 1]
    assert_allclose(drawn, explanation.weights[:, 0, 0] / SCALE[0], rtol=1e-4)


def test_the_contexts_normalization_is_not_taken_for_the_attributes():
    table = keras.Input((3,))
    model = keras.Model(table, ContextualDense(1)(table, context=normalization()(table)))
    row = cen.explain(scramble(model), RAW)[0]
    assert printed(row)["attribute 0"][:2] == pytest.approx(
        [RAW[0, 0], row.global_weights[0, 0]], rel=1e-3
    )


def test_a_constant_keeps_its_unit_and_a_view_of_risk_shows_the_same_values():
    scale = keras.layers.Normalization(mean=[60, 0], variance=[225, 0])
    head = ContextualDense(1, "sigmoid", attributes_first=False)
    row = cen.explain(scramble(keras.Sequential([keras.Input((2,)), scale, head])), np.eye(2)[:1])
    drawn = cen.analysis.plot_weight_image(row[0], (1, 2), output=0).images[0].get_array()
    assert_allclose(drawn[0], row.weights[0, :, 0] / [15, 1], rtol=1e-5)
    assert printed(row.risk()[0])["attribute 0"][0] == pytest.approx(1)
    assert "average attributes" in repr(row.risk())


def test_the_user_can_give_the_units():
    model, inputs = scramble(wrap(ContextualDense(1))), [CONTEXT, (RAW - MEAN) / SCALE]
    layer = normalization()
    layer.build((None, 3))
    for scaler in (StandardScaler().fit([MEAN - SCALE, MEAN + SCALE]), (MEAN, SCALE), layer):
        assert_in_own_units(cen.explain(model, inputs, scaler=scaler)[1], RAW[1])
    assert_in_own_units(next(cen.explain_batches(model, inputs, scaler=layer))[1], RAW[1])
    for wrong in (StandardScaler(), (MEAN, 0 * SCALE), (MEAN[:2], SCALE[:2]), "standard"):
        with pytest.raises(ValueError, match="`scaler` must be a fitted StandardScaler"):
            cen.explain(model, inputs, scaler=wrong)
