"""One spelling rule, for levels, labels and headers."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import patients

from cen.estimators import CENClassifier, CENRegressor

pytestmark = pytest.mark.table
GLOBAL = {"context": []}
TYPINGS = {
    "lower": str.lower,
    "upper": str.upper,
    "padded": " {}\t".format,
    "no-break": lambda text: text.replace(" ", "\xa0"),
    "doubled": lambda text: text.replace(" ", "  "),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "full-width": lambda text: text.translate({i: i + 0xFEE0 for i in range(65, 123)}),
}
typings = pytest.mark.parametrize("typed", TYPINGS.values(), ids=TYPINGS)


def towns():
    table, score = patients(200)
    table["site"] = np.where(table["site"] == "north", "S\u00e3o Paulo", "Z\u00fcrich Nord")
    return table, score + 3 * table["site"].str.startswith("Z")


@typings
def test_levels_and_headers(typed):
    table, y = towns()
    model = CENRegressor(**GLOBAL).fit(table, y)
    other = table.assign(site=table["site"].map(typed)).rename(columns=typed)
    assert_allclose(model.predict(other.iloc[:, ::-1]), model.predict(table))
    mixed = table.assign(site=table["site"].mask(np.arange(200) < 20, table["site"].map(typed)))
    pd.testing.assert_frame_equal(CENRegressor(**GLOBAL).fit(mixed, y).summary(), model.summary())
    values = [typed(one) for one in table["site"].unique()]
    assert abs(model.effect(table, typed("site"), values)["effect"].item()) > 2


@typings
def test_labels(typed):
    table, score = towns()
    y = pd.Series(np.where(score > 2, "Tr\u00e8s bien", "Pas bien"), table.index)
    model = CENClassifier(**GLOBAL).fit(table, y)
    assert model.score(table, y.map(typed)) == model.score(table, y) > 0.7
    for count in (1, 70):
        mixed = CENClassifier(**GLOBAL).fit(table, y.mask(np.arange(200) < count, y.map(typed)))
        assert list(mixed.predict(table)) == list(model.predict(table))


def test_grades_that_are_both_common_stay_apart():
    grades = pd.DataFrame({"grade": ["AA"] * 64 + ["Aa"] * 31 + ["aa"] * 5})
    y = grades["grade"].str.count("a") * 1.0
    assert_allclose(CENRegressor(**GLOBAL).fit(grades, y).predict(grades), y, atol=0.01)
    assert len(CENClassifier(**GLOBAL).fit(y.to_frame(), grades["grade"]).classes_) == 3


def test_short_words_are_no_grades_and_a_question_mark_is_no_class():
    table, y = patients(100)[0], ["Yes"] * 45 + ["No"] * 45 + ["no"] * 10
    assert list(CENClassifier(**GLOBAL).fit(table, y).classes_) == ["No", "Yes"]
    with pytest.raises(ValueError, match=r"missing.*positions 98, 99"):
        CENClassifier(**GLOBAL).fit(table, [*y[2:], "?", "?"])


def test_a_label_that_matches_no_class_is_an_error():
    table, score = patients(100)
    model = CENClassifier(**GLOBAL).fit(table, np.where(score > 0, "yes", "no"))
    with pytest.raises(ValueError, match=r"'y'.*classes are 'no', 'yes'"):
        model.score(table, np.where(score > 0, "y", "no"))


@pytest.mark.parametrize(
    ("classes", "rows", "message"),
    [(["ill", "well", "ill."], 20, "'ill.', beside 'ill'"), ([0, 1, 9], 100, "9, beside 0, 1")],
)
def test_a_class_of_one_row_is_an_error_that_shows_both(classes, rows, message):
    y = [*classes[:2] * (rows // 2), classes[2]]
    with pytest.raises(ValueError, match=message):
        CENClassifier(**GLOBAL).fit(patients(rows + 1)[0][["age"]], y)


def test_the_last_of_a_long_tail_of_classes_may_have_one_row():
    y = np.repeat(["class 1", "class 2", "class 3", "class 11"], [40, 20, 4, 1])
    assert len(CENClassifier(**GLOBAL).fit(patients(65)[0], y).classes_) == 4
