"""What people build by hand for such tables: features for LightGBM, and summaries of series."""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn import feature_extraction, feature_selection, impute, pipeline, preprocessing

from benchmarks.mixed import _data
from benchmarks.tables import _peers
from cen.inputs import _presets


class _Boosted:
    """LightGBM on the plain columns, beside the `features` of the others."""

    def _table(self, X):
        plain = X.drop(columns=self.columns)
        dates = plain.select_dtypes("datetime").apply(lambda one: (one - pd.Timestamp(0)).dt.days)
        more = pd.DataFrame(self.features(X), X.index).add_prefix("feature ")
        return pd.concat([plain.assign(**dates), more], axis=1)

    def fit(self, X, y):
        self.model = _peers.lightgbm(self._table(X), y)
        return self

    def predict(self, X):
        return self.model.predict(self._table(X))


class WithFlags(_Boosted):
    """A flag for each of the 300 commonest words."""

    def __init__(self, column):
        self.columns = [column]
        self.words = feature_extraction.text.CountVectorizer(binary=True, max_features=300)

    def fit(self, X, y):
        self.words.fit(X[self.columns[0]].fillna(""))
        return super().fit(X, y)

    def features(self, X):
        return self.words.transform(X[self.columns[0]].fillna("")).toarray()


class WithVectors(_Boosted):
    """Embeddings that were computed beforehand, by the rows' labels."""

    def __init__(self, columns, vectors):
        self.columns, self.vectors = list(columns), vectors

    def features(self, X):
        return self.vectors.loc[X.index].to_numpy()


class WithEmbedder(_Boosted):
    """Embeddings from a function of the texts."""

    def __init__(self, column, embed):
        self.columns, self.embed = [column], embed

    def features(self, X):
        return self.embed(X[self.columns[0]].fillna(""))


def embed_photos(paths):
    """The mean features of each whole photo, side by side."""
    backbone, scale = _presets.image_backbone(_data.RESNET, 224), _presets.scaling(_data.RESNET)

    def embed(row):
        photos = np.array([Image.open(one).convert("RGB").resize((224, 224)) for one in row])
        return backbone.predict_on_batch(scale(photos).astype("float32")).mean(axis=(1, 2)).ravel()

    return [embed(row).tolist() for row in paths.to_numpy()]


def summaries(X):
    """The fixed columns, and each variable's last, least, greatest and mean value and its count."""
    values = np.stack([one.to_numpy() for one in X["measurements"]]).swapaxes(0, 1)
    steps = pd.DataFrame(values.reshape(len(values), -1))
    each = [steps.ffill().iloc[-1], steps.min(), steps.max(), steps.mean(), steps.count()]
    fixed = pd.get_dummies(X.drop(columns="measurements")).astype(float)
    return np.hstack([fixed, *(one.to_numpy().reshape(len(X), -1) for one in each)])


def on_summaries(model):
    """Each summary is scaled by its ranks, which tames the recording errors."""
    return pipeline.make_pipeline(
        preprocessing.FunctionTransformer(summaries),
        preprocessing.QuantileTransformer(n_quantiles=100),
        impute.SimpleImputer(),
        feature_selection.VarianceThreshold(1e-6),
        preprocessing.StandardScaler(),
        model,
    )


def cox(train, test):
    """A fifth of the training rows choose its ridge."""
    import lifelines

    prepare = on_summaries("passthrough").fit(train.X)
    fitted, tested = (
        pd.DataFrame(prepare.transform(one.X), one.y.index).join(one.y) for one in (train, test)
    )

    def score(ridge, table, held):
        model = lifelines.CoxPHFitter(penalizer=ridge).fit(table, "time", "event")
        return model.score(held, "concordance_index")

    split = len(fitted) // 5
    ridge = max((0.03, 0.1, 0.3, 1), key=lambda one: score(one, fitted[split:], fitted[:split]))
    return {"score": score(ridge, fitted, tested)}
