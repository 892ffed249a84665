"""The Explanation object: indexing, exports and displays."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import fixed_dense, normal, scramble, wrap
from numpy.testing import assert_allclose, assert_array_equal

import cen

pytestmark = pytest.mark.table
NAMES, CLASSES = ["a", "b", "c"], ["x", "y", "z"]


@pytest.fixture(scope="module")
def cube():
    """Three rows, attributes, atoms and classes, so that no axis can be told by its length."""
    layer = cen.layers.ContextualDense(3, "softmax", encoder=cen.layers.DictionaryEncoder(3))
    frame = pd.DataFrame(normal(3, 3), index=pd.Index([30, 10, 20], name="id"), columns=NAMES)
    return cen.explain(scramble(wrap(layer)), [normal(3, 4), frame], output_names=CLASSES)


@pytest.mark.parametrize(
    "rows",
    [1, -1, np.int64(2), slice(1, None), slice(None, None, -1), [2, 0, 2], [], [True, False, True]],
)
def test_rows_are_selected_as_in_numpy(cube, rows):
    chosen = cube[rows]
    for field in ("weights", "bias", "attributes", "contributions", "scores", "attention"):
        assert getattr(chosen, field).shape == getattr(cube, field)[rows].shape
        assert_allclose(getattr(chosen, field), getattr(cube, field)[rows], atol=1e-6)
    assert_array_equal(chosen.atoms, cube.atoms)
    assert_array_equal(chosen.index, np.atleast_1d(np.array([30, 10, 20])[rows]))
    assert (chosen.attribute_names, chosen.output_names) == (NAMES, CLASSES)
    assert "3 attributes" in repr(chosen)


@pytest.mark.parametrize("rows", [3, (0, 1), "a", 1.0, [True, False], [[0]], None])
def test_other_indexes_are_refused(cube, rows):
    with pytest.raises(IndexError):
        cube[rows]


def test_length_iteration_and_read_only_arrays(cube):
    assert [row.index[0] for row in cube] == [30, 10, 20]
    with pytest.raises(TypeError, match="no rows axis"):
        len(cube[0])
    with pytest.raises(ValueError, match="read-only"):
        cube.weights[0] = 0


def test_to_frame(cube):
    frame = cube.to_frame()
    assert frame.index.names == ["id", "attribute", "output"]
    assert frame.loc[(10, "c", "x"), "weight"] == cube.weights[1, 2, 0]
    assert frame.loc[(20, "a", "y"), "value"] == cube.attributes[2, 0]
    groups = frame.groupby(["id", "output"])
    assert_allclose(
        groups["contribution"].sum() + groups["bias"].first(), groups["score"].first(), atol=1e-5
    )


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_tuples([("u", 1), ("u", 2)], names=["ward", "bed"]),
        pd.date_range("2020-01-01", periods=2, tz="UTC"),
        pd.Index(["same", "same"]),
    ],
)
def test_any_index_survives_pickling(index):
    explanation = cen.explain(fixed_dense([[1]], [0]), pd.DataFrame({"a": [1, 2]}, index=index))
    explanation = pickle.loads(pickle.dumps(explanation))
    assert explanation.index.equals(index)
    assert list(explanation.to_frame().droplevel(["attribute", "output"]).index) == list(index)


def test_a_pickle_holds_codes_and_not_weights():
    model = wrap(cen.layers.ContextualDense(50), (4,), (50,))
    explanation = cen.explain(model, [normal(500, 4), normal(500, 50)])
    assert explanation.weights.nbytes > 10 * len(pickle.dumps(explanation))


def test_a_newer_format_is_refused(cube):
    with pytest.raises(ValueError, match="Upgrade"):
        cube[0].__setstate__({**cube.__getstate__(), "format": 99})


def test_to_shap_keeps_names_on_their_axes(cube):
    converted = cube.to_shap()
    assert_allclose(converted.values[:, :-1], cube.contributions)
    row = converted[1, :, "z"]
    assert list(row.feature_names) == [*NAMES, "bias (from its mean)"]
    assert_allclose(row.values[:-1], cube.contributions[1, :, 2])
    assert row.base_values + row.values[-1] == pytest.approx(cube.bias[1, 2])
    assert_allclose(converted[:, "b"].values, cube.contributions[:, 1])


def test_shap_draws_a_row():
    import shap

    explanation = cen.explain(fixed_dense([[2], [-1]], [0.5]), pd.DataFrame({"a": [3], "b": [4]}))
    ax = shap.plots.bar(explanation[0].to_shap(), show=False)
    assert [bar.get_width() for bar in ax.patches] == [6, -4, 0]


def test_a_missing_package_is_named(cube, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        cube.to_shap()


def test_displays_show_the_terms_and_keep_markup_as_text():
    model = fixed_dense([[2], [-1]], [0.5])
    explanation = cen.explain(
        model, np.array([[3, 4]]), attribute_names=["<b>x</b>", "y"], output_names=["<i>"]
    )
    assert repr(explanation[0]).split("\n")[1:] == [
        "Row 0, <i>: score 2.5",
        "  attribute  value  weight  contribution",
        "  <b>x</b>       3      +2            +6",
        "  y              4      -1            -4",
        "  (bias)                            +0.5",
    ]
    html = explanation._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


def test_a_mixture_says_that_it_is_not_exact():
    model = wrap(cen.layers.ContextualDense(1, "sigmoid", encoder="mixture"))
    explanation = cen.explain(model, [normal(2, 4), normal(2, 3)])
    assert "not exact" in repr(explanation)
    assert "not exact" not in repr(explanation.components[0])
    with pytest.warns(UserWarning, match="components"):
        explanation.to_shap()


def test_displays_name_the_predicted_class_and_only_what_contributes():
    model = fixed_dense([[-3], [1], [50], [-50]], [0], "sigmoid")
    words = pd.DataFrame([[1, 1, 0, 0], [0, 1, 0, 0]], columns=["awful", "film", "great", "dull"])
    explanation = cen.explain(model, words, output_names=["negative", "positive"])
    assert explanation.top_attributes(4).to_numpy().tolist() == [
        ["negative", "awful", 3],
        ["negative", "film", -1],
        ["positive", "film", 1],
    ]
    text = repr(explanation[0])
    assert "negative: score 2, probability 0.881" in text
    assert "great" not in text
    assert "not liked: score 2" in repr(cen.explain(model, words, output_names=["liked"])[0])


@pytest.mark.filterwarnings("ignore")  # shap's own
def test_shaps_plots_draw_with_a_common_base():
    import shap

    model = scramble(wrap(cen.layers.ContextualDense(1)))
    explanation = cen.explain(model, [normal(20, 4), normal(20, 3)])
    converted = explanation.to_shap(common_base=True)
    assert_allclose(converted.base_values, explanation.bias.mean(), atol=1e-6)
    total = converted.values.sum(axis=1) + converted.base_values
    assert_allclose(total, explanation.scores[:, 0], atol=1e-5)
    ax = shap.plots.waterfall(converted[0], show=False)
    assert any("bias" in tick.get_text() for tick in ax.get_yticklabels())
    assert len(shap.plots.force(converted).data["explanations"]) == 20
    shap.plots.heatmap(converted, show=False)
    shap.plots.violin(converted, show=False)
    shap.plots.decision(converted.base_values[0], converted.values, show=False)
    assert explanation.to_shap().shape == (20, 4)


def test_one_rows_names_survive_as_many_outputs_as_entries():
    model = scramble(wrap(cen.layers.ContextualDense(4)))
    cube = cen.explain(model, [normal(3, 4), normal(3, 3)], attribute_names=NAMES)
    for row in (cube[1].to_shap(), cube.to_shap()[1]):
        assert list(row[:, 2].feature_names)[:3] == NAMES
        assert_allclose(row[:, 2].values[:3], cube.contributions[1, :, 2], atol=1e-6)
