"""The view in percentage points."""

import pickle

import numpy as np
import pytest
from forms import FORMS, GRID
from helpers import fixed_dense
from numpy.testing import assert_allclose
from scipy import special
from tables import patients

import cen


def test_one_score_is_shared_in_proportion():
    x = np.array([[1, 1], [1, 2], [0, 0], [30, 0]], "float32")
    view = cen.explain(fixed_dense([[2], [-1]], [-1], "sigmoid"), x).risk()
    change, slope = special.expit([0, 59]) - special.expit(-1), special.expit(-1) * special.expit(1)
    expected = [[2 * change[0], -change[0]], [2 * slope, -2 * slope], [0, 0], [change[1], 0]]
    assert_allclose(view.contributions[..., 0], 100 * np.array(expected), atol=1e-4)
    assert_allclose(view.bias, 100 * special.expit(-1), atol=1e-4)
    assert "probability of class 1: 50%" in repr(view[0])


@pytest.mark.parametrize(
    "name", ["multilabel", "multiclass", "survival", "survival_each", "hazards", "proportional"]
)
def test_shares_equal_the_integral_along_the_way(name):
    form = FORMS[name]
    model, (context, x) = form.model("dictionary"), form.inputs
    at, x = None if name.startswith("multi") else 3, 3 * x  # far enough for the risk to bend

    def risks(attributes):
        output = model.predict_on_batch([np.repeat(context[:1], len(attributes), 0), attributes])
        return (
            form.read(output)
            if at is None
            else cen.survival.cumulative_incidence(output, GRID, at)[..., 0]
        )

    explanation = cen.explain(model, [context, x])
    view, way = explanation.risk(at), (np.arange(200)[:, None] + 0.5) / 200 * x[0]
    for column, step in enumerate(0.01 * np.diag(x[0])):
        slope = (risks(way + step) - risks(way - step)).mean(axis=0) / 0.02
        assert_allclose(view.contributions[0, column], 100 * slope, atol=0.02)
    assert_allclose([view.bias[0], view.scores[0]], 100 * risks(x[[0, 0]] * [[0], [1]]), atol=1e-3)

    against = explanation.risk(at, reference=explanation[2])
    assert against.attribute_names[-1] == "(context)"
    assert_allclose(against.contributions.sum(axis=1), view.scores - view.scores[2], atol=1e-3)
    assert_allclose(against.contributions[2], 0, atol=1e-4)
    if not name.startswith("survival"):
        assert np.abs(against.contributions[0, -1]).max() > 0.001


def test_it_works_as_any_explanation():
    table, score = patients(300)
    model = cen.estimators.CENClassifier().fit(table, score > 0)
    explanation = model.explain(table)
    view = pickle.loads(pickle.dumps(explanation.risk(reference=explanation[0])))
    assert_allclose(view.scores[:, 0], 100 * model.predict_proba(table)[:, 1], atol=1e-9)
    assert view.to_frame().loc["p3", "contribution"].sum() == pytest.approx(
        view.scores[3, 0] - view.scores[0, 0]
    )
    assert view.importance().index[0] in ("dose", "age")
    assert (
        view[3].top_attributes(1)["contribution"].abs().item()
        == np.abs(view.contributions[3]).max()
    )
    ax = cen.analysis.plot_contributions(view[3])
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(view.scores[3, 0])
    assert "percentage points" in ax.get_xlabel().replace("\n", " ")
    assert_allclose(view.to_shap().values[:, :-1], view.contributions[..., 0])
    assert "weight" not in view.to_frame()
    for misuse in (
        lambda: view.by_context("age"),
        view.weights_interval,
        lambda: cen.analysis.plot_weight_against(view, "age", table["age"]),
        lambda: cen.analysis.plot_weight_distribution(view, "age"),
        lambda: cen.analysis.stability([view, view]),
    ):
        with pytest.raises(ValueError, match="no weights"):
            misuse()


@pytest.mark.parametrize(
    ("name", "encoder", "at", "message"),
    [
        ("regression", "dictionary", None, "Only classifiers"),
        ("multiclass", "dictionary", 5, "for survival"),
        ("multiclass", "mixture", None, "components"),
        ("hazards", "dictionary", None, "a time above zero"),
        ("hazards", "dictionary", 4.1, "grid's end"),
        ("words", "dictionary", None, "for each place"),
    ],
)
def test_refusals(name, encoder, at, message):
    with pytest.raises(ValueError, match=message):
        cen.explain(FORMS[name].model(encoder), FORMS[name].inputs).risk(at)
