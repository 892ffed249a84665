"""`faithfulness`, against brute force and closed forms."""

import itertools
import math
import pickle
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import BACKEND, fixed_dense, normal, patch_model, scramble, sentences, word_model, wrap
from numpy.testing import assert_allclose
from tables import SMALL, outcomes, patients

import cen
from cen._explain.opening import open_subject
from cen.analysis import faithfulness
from cen.analysis._posthoc import peers
from cen.analysis._posthoc.peers import IntegratedGradients
from cen.analysis._posthoc.removal import Removal, RowRemoval

FAST = {"num_samples": 200, "verbose": False}


def self_context(width=5):
    return scramble(
        keras.Sequential([keras.Input((width,)), cen.layers.ContextualDense(1)]), scale=1
    )


def row_of(model, x, baseline=None):
    removal = Removal(open_subject(model, x, None, (None, None), False), None, baseline)
    return RowRemoval(removal, 0)


@pytest.mark.tensor
def test_every_figure_equals_brute_force():
    model, x = self_context(), normal(30, 5)
    result = pickle.loads(pickle.dumps(faithfulness(model, x, rows=[7], against=(), baseline=0)))

    def score(kept):
        return model.predict_on_batch(x[7:8] * np.isin(range(5), kept).astype("float32"))[0, 0]

    sign = np.sign(score(range(5)) - score([]))
    claims = sign * cen.explain(model, x).contributions[7, :, 0]
    lost = [sign * (score(range(5)) - score(np.delete(range(5), i))) for i in range(5)]
    order = np.argsort(-claims)
    curves = [[sign * score(order[i:]), sign * score(order[:i])] for i in range(6)]
    expected = [np.corrcoef(claims, lost)[0, 1], *np.trapezoid(curves, dx=0.2, axis=0)]
    assert_allclose(result.summary().loc["cen"][:3], expected, atol=1e-4)
    assert_allclose(result.effects, np.c_[lost, claims, lost - claims], atol=1e-4)
    assert_allclose(
        cen.analysis.plot_faithfulness(result).lines[0].get_ydata()[::4],
        np.array(curves)[:, 0],
        atol=1e-4,
    )


@pytest.mark.tensor
def test_all_methods_are_right_about_a_linear_model():
    model, x = fixed_dense(normal(6, 3), [0, 1, 0], "softmax"), normal(40, 6)
    table = faithfulness(model, x, rows=4, **FAST).summary()
    assert list(table.index) == ["cen", "lime", "shap", "gradient", "random"]
    assert table["correlation"][:4].min() > 0.99
    assert (
        np.ptp(table["deletion"][:4])
        < 0.02
        < table["deletion"]["random"] - table["deletion"]["cen"]
    )
    assert table.notna().all(axis=None)


def test_shap_gives_the_shapley_values():
    row = row_of(self_context(4), normal(30, 4))
    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        expected[list(order)] += np.diff(row.scores(np.argsort(order) < np.arange(5)[:, None]))
    assert_allclose(peers.shap(row, 100, 0), expected / math.factorial(4), atol=1e-4)


@pytest.mark.tensor
def test_integrated_gradients_add_up_for_numbers_and_for_words():
    row = row_of(self_context(), normal(30, 5))
    whole, empty = row.scores(np.repeat([[1], [0]], 5, axis=1))
    assert IntegratedGradients(row.removal)(row, 0, 0).sum() == pytest.approx(
        whole - empty, abs=1e-3
    )
    model, ids = word_model(), np.array([[3, 5, 3, 7]], "int32")
    row = row_of(model, ids)
    found, whole = IntegratedGradients(row.removal)(row, 0, 0), row.scores([[1, 1, 1]])
    for weight in (model.layers[1].embeddings, model.layers[-1].kernel):
        weight.assign(np.zeros(weight.shape))
    assert found.sum() == pytest.approx((whole - row.scores([[1, 1, 1]]))[0], abs=1e-3)


@pytest.mark.tensor
def test_integrated_gradients_leave_the_embeddings_of_positions_alone():
    class Positions(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.table = keras.layers.Embedding(12, 4)

        def call(self, x):
            return keras.ops.tanh(x + self.table(keras.ops.arange(4)))

    ids, words = keras.Input((4,), dtype="int32"), keras.layers.Embedding(12, 4)
    pooled = cen.layers.ContextualPooling(1)(Positions()(words(ids)))
    model, x = scramble(keras.Model(ids, pooled)), np.array([[3, 5, 3, 2]], "int32")
    row = row_of(model, x)
    found, whole = IntegratedGradients(row.removal)(row, 0, 0), model.predict_on_batch(x)
    words.embeddings.assign(np.zeros((12, 4)))
    expected = (whole - model.predict_on_batch(x)) @ row.direction
    assert found.sum() == pytest.approx(expected.item(), abs=1e-3)


def test_a_word_goes_with_all_its_occurrences_and_the_gap_closes():
    model, ids = word_model(units=1, activation="sigmoid"), np.array([[3, 5, 3, 7, 0]], "int32")
    effects = faithfulness(model, ids, against=()).effects.loc[0]
    whole, rest = (cen.explain(model, one) for one in (ids, np.array([[5, 7, 0, 0, 0]], "int32")))
    sign = np.sign(whole.scores.item())
    assert effects.loc["token 3", "lost"] == pytest.approx(
        sign * (whole.scores - rest.scores).item(), abs=1e-5
    )
    assert effects.loc["token 3", "direct"] == pytest.approx(
        sign * whole.evidence[0, [0, 2]].sum(), abs=1e-5
    )


@pytest.mark.skipif(BACKEND != "tensorflow", reason="strings need TensorFlow")
def test_raw_strings_give_the_same_as_their_ids():
    words, model, ids = (
        ["", "[UNK]", *"abcdefghij"],
        word_model(),
        sentences(3).clip(2) * (sentences(3) > 0),
    )
    vectoriser = keras.layers.TextVectorization(vocabulary=words[2:], output_sequence_length=7)
    whole = keras.Sequential([keras.Input((), dtype="string"), vectoriser, model])
    texts = [", ".join(words[i].upper() for i in row if i) for row in ids]
    found, expected = (
        faithfulness(*pair, against="gradient").to_frame()
        for pair in ((whole, texts), (model, ids))
    )
    assert_allclose(found.drop(columns="seconds"), expected.drop(columns="seconds"), atol=1e-3)


@pytest.mark.parametrize("grid", [2, 3])
def test_regions_share_out_the_patches_evidence(grid):
    model, x = patch_model(), normal(50, 8, 8, 3)
    effects = faithfulness(model, x, rows=[0], against=(), grid=grid).effects
    row = cen.explain(model, x)[0]
    evidence = (row.evidence - row.evidence.mean(axis=-1, keepdims=True))[..., row.scores.argmax()]
    assert effects["direct"].sum() == pytest.approx(evidence.sum(), abs=1e-4)
    side = [1, 1, 0, 0] if grid == 2 else [1, 0.5, 0, 0]
    assert effects["direct"].iloc[0] == pytest.approx(side @ evidence @ side, abs=1e-4)


def test_attributes_that_follow_from_the_context():
    model, x = scramble(wrap(cen.layers.ContextualDense(1), (4,), (3,)), scale=1), normal(40, 4)
    inputs = [x, 2 * x[:, :3]]
    fixed = faithfulness(model, inputs, rows=5, against=())
    assert "by construction" in repr(fixed)
    assert fixed.effects["through_context"].abs().max() < 1e-4
    moving = faithfulness(model, inputs, rows=5, against=(), attributes_from=lambda c: 2 * c[:, :3])
    assert not moving.effects.xs("column 3", level="part")["direct"].any()
    assert moving.summary().loc["cen", "correlation"] < 0.95
    with pytest.raises(ValueError, match="reproduced none"):
        faithfulness(model, inputs, attributes_from=lambda c: c[:, :3])


@pytest.mark.table
@pytest.mark.parametrize("kind", ["regression", "survival"])
def test_an_estimators_columns_go_to_their_average(kind):
    table, score = patients()
    make = cen.estimators.CENRegressor if kind == "regression" else cen.estimators.CENSurvival
    model = make(**SMALL | {"max_epochs": 4}).fit(
        table, score if kind == "regression" else outcomes(score)
    )
    result = faithfulness(model, table, rows=[3], **FAST)
    contributions = (
        model.explain(table) if kind == "regression" else model.explain(table).cumulative()
    )
    assert_allclose(
        result.effects["direct"].abs()[:4],
        np.abs(contributions.contributions[3, :4].mean(axis=1)),
        atol=1e-6,
    )
    assert len(result.summary()) == 5
    if kind == "regression":
        rows = pd.concat([table[3:4], table[3:4].assign(dose=table["dose"].mean())])
        assert abs(result.effects.loc[("p3", "dose"), "lost"]) == pytest.approx(
            np.ptp(model.predict(rows))
        )


def test_a_missing_package_is_left_out_with_a_note(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    result = faithfulness(self_context(), normal(9, 5), rows=1, against=("shap", "random"))
    assert list(result.summary().index) == ["cen", "random"]
    assert "pip install shap" in result._repr_html_()


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        (self_context, normal(9, 5), {"against": ["lyme"]}, "`against` must be"),
        (self_context, normal(9, 5), {"baseline": [0, 0]}, "`baseline` must be"),
        (lambda: self_context(2001), normal(9, 2001), {}, "at most 2,000"),
        (lambda: fixed_dense(normal(2, 2), [0, 0]), normal(9, 2), {}, "Choose one output"),
        (
            lambda: keras.Sequential([keras.Input((3, 2)), cen.layers.ContextualDense(1)]),
            normal(9, 3, 2),
            {},
            "each step",
        ),
    ],
)
def test_mistakes_are_named(model, x, options, message):
    with pytest.raises(ValueError, match=message):
        faithfulness(model(), x, **options)


def test_padding_of_any_value_is_no_part():
    found = []
    for padding in (0.0, -999.0):
        stack = [
            keras.Input((6, 2)),
            keras.layers.Masking(padding),
            cen.layers.ContextualPooling(1),
        ]
        x = np.where(np.arange(6)[:, None] < 4, normal(20, 6, 2), padding)
        found.append(faithfulness(scramble(keras.Sequential(stack)), x, rows=3, against=()).effects)
    assert len(found[0]) == 3 * 4
    assert_allclose(*found, atol=1e-5)


def test_a_second_input_does_not_fix_the_context():
    ids, mask = keras.Input((7,), dtype="int32"), keras.Input((7,), dtype="bool")
    layer = cen.layers.ContextualPooling(1, vocabulary_size=12)
    model = keras.Model(
        [ids, mask], layer(ids, context=keras.layers.Embedding(12, 3)(ids), mask=mask)
    )
    result = faithfulness(scramble(model), [sentences(20), sentences(20) > 0], rows=3, against=())
    assert "Words were removed" in repr(result)
    assert "held fixed" not in repr(result)


def test_a_baseline_row_is_in_the_tables_order_or_matched_by_name():
    table = pd.DataFrame(normal(45, 3), columns=list("abc"))
    model = cen.estimators.CENRegressor(context="c").fit(table, table @ [1, 2, 3])
    for baseline in ([0, 0, 9], pd.Series({"c": 9, "b": 0, "a": 0})):
        lost = faithfulness(model, table, rows=[0], against=(), baseline=baseline).effects["lost"]
        assert_allclose(lost.abs(), np.abs((table.iloc[0] - [0, 0, 9]) * [1, 2, 3]), rtol=0.05)


@pytest.mark.tensor
def test_a_dict_of_inputs_may_come_in_any_order():
    inputs = {name: keras.Input((4,), name=name) for name in ("attributes", "context")}
    layer = cen.layers.ContextualDense(1)
    model = scramble(keras.Model(inputs, layer(inputs["attributes"], context=inputs["context"])))
    x = dict(zip(inputs, np.split(normal(6, 8), 2, axis=1), strict=True))
    usual, turned = (
        faithfulness(model, one, against="gradient", **FAST).summary().iloc[:, :3]
        for one in (x, dict(reversed(x.items())))
    )
    assert_allclose(turned, usual, atol=1e-5)
