"""A new kind of explanation needs no edit elsewhere."""

import pickle

import numpy as np
import pytest
from helpers import fixed_dense, normal
from new_kind import by_topic
from numpy.testing import assert_allclose
from scipy import special

import cen

WEIGHTS, ROWS = normal(4, 1), normal(9, 4)
TOTALS = (ROWS * WEIGHTS.T).reshape(9, 2, 2).sum(axis=2)


@pytest.fixture(scope="module")
def view():
    explanation = cen.explain(fixed_dense(WEIGHTS, [0.5], "sigmoid"), ROWS)
    return pickle.loads(pickle.dumps(by_topic(explanation, {"blood": [0, 1], "habits": [2, 3]})))


def test_its_fields_tables_and_summaries(view):
    assert_allclose(view[[4, 2]].scores[:, 0], TOTALS[[4, 2]].sum(axis=1) + 0.5, atol=1e-5)
    assert_allclose(view.to_frame()["contribution"], TOTALS.ravel(), atol=1e-5)
    assert_allclose(view.to_shap().values[:, :-1], TOTALS, atol=1e-5)
    assert view.importance().loc["habits"].item() == pytest.approx(np.abs(TOTALS[:, 1]).mean())
    largest = np.array(["blood", "habits"])[np.abs(TOTALS).argmax(axis=1)]
    assert list(view.top_attributes(1)["attribute"]) == list(largest)
    assert_allclose(view.risk().scores, 100 * special.expit(view.scores), atol=1e-3)
    assert view.attention is view.evidence is view.components is None


def test_its_display_and_plots(view):
    assert "number of attributes" in repr(view[0])
    bars = cen.analysis.plot_contributions(view[0], output=0).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(view.scores[0, 0], abs=1e-5)
    assert len(cen.analysis.plot_importance(view).patches) == 3
    with pytest.raises(ValueError, match="A view by topic has no weights"):
        view.weights_interval()
