import gc
import pickle
import random

import joblib
import keras
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import normal, run_python
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv import metrics
from sksurv.util import Surv
from tables import SMALL, outcomes, patients

import cen
from cen._families import resolve
from cen._linear import global_fit
from cen.estimators import CENClassifier, CENRegressor, CENSurvival


@pytest.fixture(scope="module")
def regressor():
    return CENRegressor(n_estimators=3, random_state=0).fit(*patients(1500))


@parametrize_with_checks(
    [
        kind(**SMALL | {"n_estimators": 1, "max_epochs": 1})
        for kind in (CENClassifier, CENRegressor)
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "Sample weights are relative. It is `counts` that equals repeating a row."
        )
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.table
def test_explanations_are_exact_and_in_the_users_terms(regressor):
    table, _ = patients(200, seed=1)
    explanation = regressor.explain(table)
    assert explanation.attribute_names == list(table)
    assert list(explanation.index) == list(table.index)
    assert list(explanation.attributes[0, :3]) == list(table.iloc[0, :3])
    total = explanation.contributions.sum(axis=1) + explanation.bias
    np.testing.assert_allclose(total[:, 0], regressor.predict(table), atol=1e-9)
    weights = explanation.weights[..., 0]
    assert regressor.context_effect_ == "weights"
    np.testing.assert_allclose(weights[:, 0], 0.1, atol=0.02)
    assert abs(np.polyfit(table["age"], explanation.bias[:, 0], 1)[0]) < 0.005  # none hides there
    mean = patients(1500)[0]["age"].mean()
    np.testing.assert_allclose(
        explanation.contributions[:, 0, 0], weights[:, 0] * (table["age"] - mean)
    )
    np.testing.assert_array_equal(weights[:, 2], explanation.contributions[:, 2, 0])
    assert np.abs(explanation.contributions[:, 3]).mean() < 0.05  # smoking has no effect
    missing = table["lab"].isna().to_numpy()
    assert explanation.contributions[missing, 4].mean() == pytest.approx(0.8, abs=0.25)
    assert "missing" in repr(explanation[int(missing.argmax())])
    assert explanation.to_frame().loc[("p0", "site"), "value"].item() == table["site"].iloc[0]
    restored = pickle.loads(pickle.dumps(explanation[:3]))
    np.testing.assert_allclose(restored.weights_std, explanation.weights_std[:3])


def test_a_separate_context_gives_each_site_its_true_slope():
    table, score = patients(1000)
    model = CENRegressor(
        context="site", attributes=["age", "dose", "lab"], n_estimators=2, random_state=0
    )
    weights = model.fit(table, score).explain(table).weights[:, 1, 0]
    np.testing.assert_allclose(weights, np.where(table["site"] == "north", -0.02, 0.02), atol=0.002)


def test_weights_std_is_the_members_spread():
    table = patients(20, seed=2)[0]
    regressor = CENRegressor(encoder="deterministic", **SMALL | {"n_estimators": 3}).fit(
        *patients()
    )
    ensemble, context = regressor._fitted.ensemble, regressor._encode(table).context
    slopes = [ensemble.member_codes(context, m) @ ensemble.atoms[m, :, 1, 0] for m in range(3)]
    np.testing.assert_allclose(
        regressor.explain(table).weights_std[:, 1, 0], np.std(slopes, axis=0, ddof=1), rtol=1e-3
    )


@pytest.mark.tensor
@pytest.mark.parametrize(
    ("kind", "encoder"),
    [
        ("binary", "auto"),
        ("classes", "dictionary"),
        ("survival", "auto"),
        ("outputs", "variational"),
    ],
)
def test_the_keras_model_and_the_explanation_agree_with_predict(kind, encoder):
    table, score = patients()
    make, y, method = {
        "binary": (CENClassifier, np.where(score > 0, "yes", "no"), "predict_proba"),
        "classes": (CENClassifier, pd.qcut(score, 3, ["low", "mid", "high"]), "predict_proba"),
        "survival": (CENSurvival, outcomes(score), "predict_log_proba"),
        "outputs": (CENRegressor, np.c_[score, 100 - 30 * score], "predict"),
    }[kind]
    model = make(encoder=encoder, **SMALL | {"max_epochs": 4, "hidden_units": (16,)}).fit(table, y)
    assert model.context_effect_ != "none"
    expected = getattr(model, method)(table)[:, int(kind == "binary") :]
    inputs = model.model_inputs(table)
    np.testing.assert_allclose(model.model_.predict_on_batch(inputs), expected, atol=2e-4)
    explanation = model.explain(table)
    total = explanation.contributions.sum(axis=1) + explanation.bias
    np.testing.assert_allclose(cen.explain(model.model_, inputs).scores, total, atol=2e-4)
    if make is CENClassifier:
        np.testing.assert_allclose(total.squeeze(), model.decision_function(table), atol=1e-9)
        assert list(model.predict(table)) == list(
            model.classes_[model.predict_proba(table).argmax(1)]
        )


def test_without_row_specific_effects_it_falls_back_to_logistic_regression():
    x = normal(1500, 4)
    y = np.random.default_rng(0).random(1500) < special.expit(x @ [1, -2, 0, 0.5])
    model = CENClassifier(random_state=0).fit(x, y)
    explanation = model.explain(x)
    assert model.context_effect_ == "none"
    assert "global model" in repr(explanation[0])
    np.testing.assert_allclose(
        explanation.weights[..., 0] - LogisticRegression().fit(x, y).coef_, 0, atol=0.15
    )
    assert np.ptp(explanation.weights, axis=0).max() < 1e-9


@pytest.mark.parametrize("link", ["linear", "sigmoid", "softmax", "survival"])
def test_the_global_fit_finds_the_minimum(link):
    x, rng = normal(60, 2).astype(float), np.random.default_rng(0)
    targets = np.eye(4)[rng.integers(4, size=60)]
    targets[:20, -1] += (link == "survival") * (1 - targets[:20, -1])
    family = resolve(link)

    def objective(flat):
        w = flat.reshape(3, -1)
        return (
            family.loss(x @ w[:2] + w[2], targets).mean()
            + 0.1 * np.sum(w[:2] ** 2)
            + (link == "survival") * np.sum(np.diff(w[:2]) ** 2)
        )

    best = optimize.minimize(objective, np.zeros(3 * family.count_outputs(targets))).fun
    assert objective(global_fit.fit(family, targets, x, 0.1)) == pytest.approx(best, abs=1e-5)


def test_a_fit_repeats_and_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, score = patients()
    encoder = "variational"
    before = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    fits = [
        CENRegressor(encoder=encoder, **SMALL | {"random_state": s}).fit(table, score)
        for s in (0, 0, 1)
    ]
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))  # noqa: NPY002
    np.testing.assert_array_equal(fits[0].predict(table), fits[1].predict(table))
    assert not np.allclose(fits[0].predict(table), fits[2].predict(table))
    assert not list(tmp_path.iterdir())


def test_fits_release_their_keras_models():
    def count():
        gc.collect()
        return sum(issubclass(type(one), keras.Model) for one in gc.get_objects())

    CENRegressor(encoder="deterministic", **SMALL).fit(*patients(60))
    before = count()
    kept = [CENRegressor(encoder="deterministic", **SMALL).fit(*patients(60)) for _ in range(3)]
    assert count() - before < len(kept)


def test_fits_reuse_their_variable_names(monkeypatch):
    """TensorFlow never frees what it holds for a name."""
    seen, train = [], keras.Model.train_on_batch

    def spy(model, *batch):
        loss = train(model, *batch)
        seen.append({one.path for one in model.variables + model.optimizer.variables})
        return loss

    monkeypatch.setattr(keras.Model, "train_on_batch", spy)
    for _ in range(2):
        CENRegressor(encoder="dictionary", n_estimators=1, max_epochs=1).fit(*patients(60))
    assert seen[0] == seen[-1]


@pytest.mark.table
def test_text_in_a_target_is_reported_under_its_name():
    with pytest.raises(ValueError, match=r"'cost' should hold numbers.*'1,5'"):
        CENRegressor(**SMALL).fit(normal(3, 2), pd.Series(["1,5", "2,0", "3,1"], name="cost"))


def test_signs_hold_against_the_data():
    table, score = patients()
    with pytest.warns(UserWarning, match="contradict the sign of 'age'"):
        model = CENRegressor(signs={"dose": 1, "age": -1}, **SMALL).fit(table, score)
    weights = model.explain(table).weights
    assert weights[:, 1].min() >= 0 >= weights[:, 0].max()
    assert weights[:, 1].max() > 0.005


def test_sample_and_class_weights():
    x = normal(40, 1)
    doubled, weights = np.r_[x, x], np.repeat([1, 3], 40)
    model = CENRegressor(**SMALL).fit(doubled, np.r_[x, -x][:, 0], sample_weight=weights)
    assert model.explain(x).weights.mean() == pytest.approx(-0.5, abs=0.25)
    y = np.arange(40) < 4
    balanced = CENClassifier(class_weight="balanced").fit(np.ones((40, 1)), y)
    assert balanced.predict_proba([[1]])[0, 1] == pytest.approx(0.5, abs=0.01)


@pytest.mark.table
def test_columns_are_matched_by_name(regressor):
    table = patients(10)[0]
    shuffled = table[table.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(regressor.predict(shuffled), regressor.predict(table))
    with pytest.raises(ValueError, match="lacks the columns 'dose'"):
        regressor.predict(table.drop(columns="dose"))


@pytest.mark.table
def test_unseen_values_contribute_zero_with_one_warning(regressor):
    table = patients(10)[0].assign(site="green", age=np.nan)
    with pytest.warns(UserWarning, match="'age' has a missing value; 'site' has 'green'") as caught:
        explanation = regressor.explain(table)
    assert len(caught) == 1
    assert not explanation.contributions[:, [0, 2]].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": ["sight"]}, "'sight'"),
        ({"encoder": "mixture"}, "must be one of"),
        ({"signs": {"site": 1}}, "not a numeric"),
        ({"signs": {"age": 1}, "encoder": "deterministic"}, "needs attention"),
        ({"n_estimators": 0}, "n_estimators"),
    ],
)
def test_a_failed_fit_keeps_the_old_model(regressor, options, message):
    table, score = patients(45)
    model = pickle.loads(pickle.dumps(regressor)).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(table, score)
    np.testing.assert_array_equal(model.predict(table), regressor.predict(table))


@pytest.mark.table
def test_every_form_of_survival_target_gives_the_same_fit():
    table, score = patients(45)
    frame = outcomes(score)
    forms = [
        frame,
        frame[["died", "days"]].astype({"died": int}),
        frame.to_records(index=False),
        pl.from_pandas(frame),
        pl.from_pandas(frame.astype({"died": int})),
        Surv.from_dataframe("died", "days", frame),
        cen.survival.make_targets(time=frame["days"], event=frame["died"]),
    ]
    risks = [CENSurvival(**SMALL).fit(table, y).predict(table) for y in forms]
    assert np.ptp(risks, axis=0).max() == 0
    with pytest.raises(ValueError, match="Recode"):
        CENSurvival().fit(table, frame.assign(died=frame["died"] + 1))


def test_scikit_survivals_scorers():
    table, score = patients(200)
    y = Surv.from_dataframe("died", "days", outcomes(score))
    model, times = CENSurvival(**SMALL), np.linspace(2, 20, 5)
    brier = metrics.as_integrated_brier_score_scorer(model, times).fit(table, y)
    fitted = brier.estimator_
    curves = fitted.predict_survival_function(table, times)
    assert -brier.score(table, y) == pytest.approx(
        metrics.integrated_brier_score(y, y, curves, times)
    )
    harrell = metrics.concordance_index_censored(y["died"], y["days"], fitted.predict(table))[0]
    assert fitted.score(table, y) == pytest.approx(harrell)
    assert (
        metrics.as_concordance_index_ipcw_scorer(model, tau=20).fit(table, y).score(table, y) > 0.55
    )


def test_pipelines_and_parallel_searches():
    x = normal(48, 2)
    time = np.exp(-2 * x[:, 0])
    for kind, y in {
        CENClassifier: x[:, 0] > 0,
        CENRegressor: x[:, 0],
        CENSurvival: Surv.from_arrays(np.ones(48, bool), time),
    }.items():
        pipeline = make_pipeline(StandardScaler(), kind(context=[], **SMALL))
        grid = {f"{kind.__name__.lower()}__attributes": [[1], [0]]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(x, y)
        assert list(search.best_params_.values()) == [[0]]
        assert cross_val_score(pipeline, x, y, cv=2, n_jobs=2).mean() > 0.7


def test_a_pipeline_opens_in_a_new_process_and_holds_no_rows(regressor, tmp_path):
    table = patients(5, seed=3)[0]
    pipeline = make_pipeline(FunctionTransformer().fit(table), regressor)
    joblib.dump((pipeline, table), tmp_path / "model.joblib")
    code = (
        "import joblib, sys; p, t = joblib.load(sys.argv[1]); print(*p.predict(t),"
        " *p[-1].explain(t).weights.flat)"
    )
    found = np.array(run_python(code, tmp_path / "model.joblib").split(), float)
    np.testing.assert_allclose(
        found, np.r_[regressor.predict(table), regressor.explain(table).weights.flat]
    )
    fits = (CENRegressor(encoder="additive").fit(*patients(rows)) for rows in (2000, 20_000))
    small, large = (len(pickle.dumps(fit)) for fit in fits)
    assert large < 1.5 * small


@pytest.mark.table
def test_the_analyses_take_an_estimator(regressor, tmp_path):
    table, score = patients(300, seed=4)
    diagnosis = cen.analysis.diagnose(regressor, table, score)
    assert not diagnosis.is_spurious
    assert diagnosis.to_frame().loc["R²", "value"] == pytest.approx(regressor.score(table, score))
    result = cen.analysis.compare_with_lime(regressor, table, rows=[4, 5], num_samples=300)
    np.testing.assert_allclose(
        result.lime.weights, regressor.explain(table).weights[4:6], atol=1e-4
    )
    assert list(result.lime_default) == list(table)
    ax = cen.analysis.plot_contributions(regressor.explain(table)[0])
    assert f"site = {table['site'].iloc[0]}" in [text.get_text() for text in ax.get_yticklabels()]
    page = cen.analysis.write_report(regressor, table, score, tmp_path / "report.html", rows=1)
    assert '"labels":["p0"]' in page.read_text()


@pytest.mark.table
def test_lime_on_an_estimator_as_a_black_box():
    table = pd.DataFrame(normal(45, 2) * [1, 50] + 7, columns=["a", "b"])
    model = CENRegressor().fit(table, 2 * table["a"] + 0.1 * table["b"])
    result = cen.analysis.compare_with_lime(model, table, black_box=model, rows=1, num_samples=100)
    np.testing.assert_allclose(result.lime.weights, result.cen.weights, atol=1e-6)
    np.testing.assert_allclose(result.lime.scores, result.cen.scores, atol=1e-6)


@pytest.mark.table
def test_target_columns_are_matched_by_name_and_labels_keep_their_kind():
    table, score = patients(45)
    both = pd.DataFrame({"a": score, "b": 100 - score})
    model = CENRegressor().fit(table, both)
    assert model.score(table, both[["b", "a"]]) == model.score(table, both)
    with pytest.raises(ValueError, match="choose one with `output=`"):
        model.explain(table).top_attributes()
    for y, kind in (
        (pd.cut(score, 3), "U"),
        ((score > 0).astype("boolean"), "b"),
        ((score > 0).astype("Int64"), "i"),
    ):
        classifier = CENClassifier().fit(table, y)
        assert classifier.predict(table).dtype.kind == kind
        assert classifier.score(table, y) == np.mean(
            classifier.predict(table).astype(str) == y.astype(str)
        )


def test_balanced_class_weights_count_the_sample_weights():
    y = np.arange(40) % 2
    model = CENClassifier(class_weight="balanced").fit(np.ones((40, 1)), y, np.where(y, 1, 9))
    np.testing.assert_allclose(model.predict_proba([[1]]), 0.5, atol=0.01)


def test_a_time_grid_in_another_unit_is_caught():
    table, score = patients(45)
    y = outcomes(score)
    with pytest.raises(ValueError, match="same unit"):
        CENSurvival(time_grid=[1, 2, 5]).fit(table, y.assign(days=y["days"] + 30))
    with pytest.raises(ValueError, match=r"first interval.*same unit"):
        CENSurvival(time_grid=[365, 730]).fit(table, y)
    with pytest.warns(UserWarning, match="Only 1 of the events"):
        CENSurvival(time_grid=[y["days"].min() + 1e-3]).fit(table, y)


def test_survival_follows_its_neighbours_conventions():
    x = normal(48, 2)
    y = Surv.from_arrays(np.ones(48, bool), np.exp(-2 * x[:, 0]))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), CENSurvival(time_grid=4)).fit(x, y)
        assert pipeline.score(x, y) > 0.8
    model = pipeline[-1]
    expected = model.predict_survival_function(x, model.unique_times_)
    np.testing.assert_array_equal(model.predict_survival_function(x, return_array=True), expected)
    np.testing.assert_array_equal(model.predict_survival_function(x, True), expected)
    curve = model.predict_survival_function(x, False)[3]
    np.testing.assert_allclose([curve.x, curve.y], [model.time_grid_, expected[3]])
    assert model.score(x, y, np.arange(48) < 20) == pytest.approx(model.score(x[:20], y[:20]))
