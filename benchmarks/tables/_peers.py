"""The models that the estimators are set beside, each with a `fit` and scikit-learn's methods."""

import warnings

import numpy as np
from sklearn import compose, impute, linear_model, metrics, pipeline, preprocessing
from sklearn.model_selection import train_test_split


def lightgbm(X, y, threads=1, weights=None, **options):
    """A fifth of the rows say when to stop."""
    import lightgbm

    kind = lightgbm.LGBMRegressor if y.dtype == float else lightgbm.LGBMClassifier
    model = kind(n_estimators=5000, learning_rate=0.05, n_jobs=threads, verbose=-1, **options)
    weights = np.ones(len(y)) if weights is None else weights
    X, X_held, y, y_held, weights, held = train_test_split(
        X, y, weights, test_size=0.2, random_state=0, stratify=None if y.dtype == float else y
    )
    stop = [lightgbm.early_stopping(50, verbose=False)]
    # LightGBM 4.7 asks for `eval_y` in place of `eval_set`, but does not encode its class labels.
    warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
    return model.fit(
        X, y, weights, eval_set=[(X_held, y_held)], eval_sample_weight=[held], callbacks=stop
    )


def ebm(X, y, **options):
    from interpret import glassbox

    kinds = glassbox.ExplainableBoostingClassifier, glassbox.ExplainableBoostingRegressor
    return kinds[y.dtype == float](random_state=0, n_jobs=1, **options).fit(X, y)


def linear(X, y):
    """Cross-validation sets its ridge."""
    columns = compose.make_column_transformer(
        (
            preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            compose.make_column_selector(dtype_include="category"),
        ),
        remainder=pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()),
    )
    strengths = np.logspace(-3, 3, 7)
    model = linear_model.RidgeCV(strengths)
    if y.dtype != float:
        model = linear_model.LogisticRegressionCV(Cs=strengths, cv=3, scoring="neg_log_loss")
    return pipeline.make_pipeline(columns, model).fit(X, y)


def loss(model, X, y):
    """Squared error, or log loss."""
    if y.dtype == float:
        return metrics.mean_squared_error(y, model.predict(X))
    return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)
