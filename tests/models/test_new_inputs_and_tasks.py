"""A new kind of input, or a new task, is one file."""

import numpy as np
import pytest
from helpers import normal
from new_input import SeriesInput
from new_task import Amounts
from numpy.testing import assert_allclose
from test_text_classifier import GOOD, backbone, reviews, tokenizer

import cen
from cen.models._model import EvidenceModel
from cen.models._task import Classes
from cen.models._text_input import TextInput

SERIES, TEXTS = normal(320, 6, 2), reviews(320)[0]
TOTALS, COUNTS = SERIES[..., 0].sum(axis=1), [sum(w in GOOD for w in t.split()) for t in TEXTS]
CASES = {
    "a new input": lambda: (SeriesInput(6, 2), Classes(2, None), SERIES, 1 * (TOTALS > 0)),
    "a new task": lambda: (
        TextInput(backbone(), tokenizer(), "word", False),
        Amounts(),
        TEXTS,
        COUNTS,
    ),
    "both": lambda: (SeriesInput(6, 2), Amounts(), SERIES, TOTALS),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_fitted_explained_checked_and_explored(case):
    preprocessor, task, x, y = CASES[case]()
    model = EvidenceModel(preprocessor, task)
    model.optimizer.learning_rate = 0.03
    model.fit(x, y, epochs=12, verbose=0)
    explanation = cen.explain(model, x)
    assert_allclose(explanation.scores, model.predict(x, verbose=0), atol=1e-4)
    assert np.corrcoef(explanation.scores[:, -1], y)[0, 1] > 0.75
    found = cen.analysis.faithfulness(model, x, rows=5, against="lime", num_samples=100)
    assert found.summary()["correlation"].min() > 0.9
    assert explanation.output_names[-1] in cen.explore(model, x, y, rows=20)._html
