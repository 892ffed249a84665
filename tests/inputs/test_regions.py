"""Where an image's places lie."""

import pickle

import keras
import numpy as np
import pytest
from helpers import normal, scramble
from keras import layers, ops
from numpy.testing import assert_allclose
from scipy import ndimage

import cen
from cen.inputs._partitions import patch_grid
from cen.layers import ContextualPooling, DictionaryEncoder


def flat_patches(leading):
    """As a vision transformer lays them out: 2 x 6 patches in a list, after any class token."""
    image = keras.Input((8, 24, 3))
    patches = layers.Reshape((12, 5))(layers.Conv2D(5, 4, 4, use_bias=False)(image))
    patches = ops.pad(patches, [(0, 0), (leading, 0), (0, 0)])
    head = ContextualPooling(1, pooling="sum", encoder=DictionaryEncoder(1), use_bias=False)
    return scramble(keras.Model(image, head(patches)))


@pytest.mark.parametrize("leading", [0, 1])
def test_a_flat_list_of_patches(leading):
    model, spot = flat_patches(leading), np.zeros((1, 8, 24, 3), "float32")
    spot[0, 5, 9] = 1
    drawn = cen.analysis.plot_overlay(cen.explain(model, spot)[0], spot[0]).images[1].get_array()
    assert np.argwhere(drawn).tolist() == [[1, 2]]
    effects = cen.analysis.faithfulness(
        model, normal(3, 8, 24, 3), against=(), grid=2, baseline=0
    ).effects
    assert_allclose(effects["lost"], effects["direct"], atol=1e-4)


@pytest.mark.parametrize(
    ("count", "size", "grid"),
    [
        (197, (300, 400), (14, 14)),
        (261, (224, 224), (16, 16)),
        (193, (168, 224), (12, 16)),
        (256, (112, 448), None),
        (23, (8, 8), None),
    ],
)
def test_only_a_list_that_fits_one_grid_is_laid_out(count, size, grid):
    assert patch_grid((count,), *size) == grid


STACKS = {
    "unpadded": lambda: [layers.Conv2D(1, 5), layers.Conv2D(1, 5)],
    "pooled": lambda: [layers.Conv2D(1, (3, 5), dilation_rate=(2, 1)), layers.AveragePooling2D(3)],
    "strided": lambda: [layers.Conv2D(1, 3, 2, "same"), layers.Conv2D(1, 4, 2, "same")],
    "shifted": lambda: [
        layers.ZeroPadding2D(((3, 0), (0, 1))),
        layers.Cropping2D(((0, 2), (4, 0))),
    ],
    "nested": lambda: [keras.Sequential([layers.Conv2D(1, 7)]), layers.UpSampling2D()],
}


def averaging(name):
    """Each place is a sum of the pixels that it sees."""
    head = ContextualPooling(1, pooling="sum", encoder=DictionaryEncoder(1), use_bias=False)
    model = keras.Sequential([keras.Input((28, 32, 1)), *STACKS[name](), head])
    model.set_weights([np.ones_like(w) * (w.ndim > 1) for w in model.get_weights()])
    return model


@pytest.mark.parametrize("name", STACKS)
def test_evidence_is_drawn_where_its_places_look(name):
    """A wide, smooth spot has its centre wherever a blur or a coarse grid puts it."""
    y, x = np.indices((28, 32)) + 0.5
    spot = np.exp(-((y - 12) ** 2 + (x - 19) ** 2) / 8).astype("float32")
    explanation = pickle.loads(pickle.dumps(cen.explain(averaging(name), spot[None, ..., None])))
    picture = cen.analysis.plot_overlay(explanation[0], spot).images[1]
    (left, right, bottom, top), evidence = picture.get_extent(), picture.get_array()
    centre = (np.array(ndimage.center_of_mass(evidence)) + 0.5) / evidence.shape
    assert_allclose([top, left] + centre * [bottom - top, right - left], [12, 19], atol=0.1)


def test_regions_get_the_places_that_look_at_them():
    images = np.zeros((1, 28, 32, 1), "float32")
    images[0, 10, 19], images[0, 1, 1] = 1, 1e-3  # the first is well inside the region (1, 2)
    model = keras.Sequential([keras.Input((28, 32, 1)), layers.Cropping2D(((6, 0), (9, 0)))])
    model.add(ContextualPooling(1, pooling="sum", encoder=DictionaryEncoder(1), use_bias=False))
    effects = cen.analysis.faithfulness(scramble(model), images, against=(), baseline=0).effects
    assert_allclose(effects["direct"], effects["lost"], atol=1e-6)
    assert effects["direct"].abs().max() > 0.01


def test_channels_first_is_refused():
    stack = [keras.Input((3, 8, 8)), layers.Permute((2, 3, 1)), ContextualPooling(1)]
    with pytest.raises(ValueError, match="channels last"):
        cen.analysis.faithfulness(keras.Sequential(stack), normal(4, 3, 8, 8), against=())
