"""Presets as the backbones of an estimator's inputs."""

import pickle
import shutil

import mixed
import pytest
from numpy.testing import assert_allclose

from cen.estimators import CENRegressor
from cen.inputs import Image, Text


@pytest.mark.hub
@pytest.mark.parametrize("name", ["title", "photo"])
def test_the_pickle_needs_no_preset(name, tmp_path):
    hub, folder = pytest.importorskip("keras_hub", exc_type=ImportError), tmp_path / "preset"
    if name == "title":
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *mixed.WORDS]
        hub.models.BertBackbone(len(words), 1, 2, 8, 16).save_to_preset(folder)
        hub.models.BertTokenizer(words).save_to_preset(folder)
        kind, (table, y) = Text(folder), mixed.listings(200)
    else:
        hub.models.ViTBackbone((28, 28, 3), 14, 1, 2, 8, 8).save_to_preset(folder)
        kind, (table, y, _) = Image(folder, preprocess=lambda x: x / 255), mixed.houses(40)
    model = CENRegressor(inputs={name: kind}, keep_network=True).fit(table, y)
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(model))
    assert model.explain(table).within(name).evidence.any()
    assert_allclose(copy.predict(table), model.predict(table), atol=1e-5)
    with pytest.raises(OSError, match="Could not load the preset"):
        copy.fit(table, y)
