import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import enumerate_chain, fixed_dense, normal, scramble, wrap
from numpy.testing import assert_allclose

import cen
from cen.analysis import plot_contributions, plot_dictionary, plot_weight_image


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.fixture(scope="module")
def pixels():
    layer = cen.layers.ContextualDense(3, "softmax", attributes_first=False)
    model = scramble(wrap(layer, (4,), (30,)))
    return cen.explain(model, [normal(5, 4), normal(5, 30)], output_names=["x", "y", "z"])


def test_the_negative_class_flips_the_signs_and_is_named():
    model = fixed_dense([[2]], [0.5], "sigmoid")
    explanation = cen.explain(model, np.ones((1, 1)), output_names=["no", "yes"])
    yes, no = (plot_contributions(explanation, output=name) for name in ("yes", "no"))
    assert (widths(yes), widths(no)) == ([2, 0.5], [-2, -0.5])
    assert "of no (log-odds)" in no.get_xlabel()
    assert "probability 0.076" in no.get_title()


def test_bars_add_up_to_the_score_of_the_predicted_class(pixels):
    ax = plot_contributions(pixels[2], max_attributes=4)
    assert len(widths(ax)) == 6
    assert sum(widths(ax)) == pytest.approx(pixels.scores[2].max(), abs=1e-5)
    against = plot_contributions(pixels[2], output="z", versus="x")
    assert sum(widths(against)) == pytest.approx(pixels.scores[2] @ [-1, 0, 1], abs=1e-5)


def test_weight_image_is_centred_on_zero_and_uses_the_given_axes(pixels):
    ax = plt.subplots()[1]
    assert plot_weight_image(pixels[1], (5, 6), output="y", ax=ax) is ax
    assert_allclose(ax.images[0].get_array(), pixels.weights[1, :, 1].reshape(5, 6), atol=1e-6)
    assert ax.images[0].norm(0) == 0.5


def test_dictionary_cells_match_their_labels(pixels):
    ax = plot_dictionary(pixels, output="y", max_attributes=5, max_atoms=4)
    atoms = [int(tick.get_text().split()[0]) for tick in ax.get_xticklabels()]
    rows = [pixels.attribute_names.index(tick.get_text()) for tick in ax.get_yticklabels()]
    assert atoms[0] == pixels.attention.mean(axis=0).argmax()
    assert_allclose(ax.images[0].get_array(), pixels.atoms[atoms][:, rows, 1].T)


def test_dollar_signs_are_not_typeset():
    name = r"$\broken{ and $"
    model = fixed_dense([[2]], [0.5])
    explanation = cen.explain(model, np.ones((1, 1)), attribute_names=[name], output_names=[name])
    for ax in (
        plot_contributions(explanation),
        plot_dictionary(explanation),
        plot_weight_image(explanation, (1, 1)),
    ):
        ax.figure.canvas.draw()  # mathtext would raise
        assert name in ax.get_title() + ax.get_yticklabels()[0].get_text()


def test_mistakes_are_named(pixels):
    with pytest.raises(ValueError, match=r"explanation\[0\]"):
        plot_contributions(pixels)
    with pytest.raises(ValueError, match="'x', 'y', 'z'"):
        plot_contributions(pixels[0], output="w")
    with pytest.raises(ValueError, match="30 pixels"):
        plot_weight_image(pixels[0], (5, 5))
    with pytest.raises(ValueError, match="choose one"):
        plot_dictionary(pixels)
    model = wrap(cen.layers.ContextualDense(1, encoder="deterministic"))
    with pytest.raises(ValueError, match="no dictionary"):
        plot_dictionary(cen.explain(model, [normal(2, 4), normal(2, 3)]))
    with pytest.warns(UserWarning, match="NaN"):
        broken = cen.explain(model, [normal(1, 4), np.full((1, 3), np.nan)])
    with pytest.raises(ValueError, match="would mislead"):
        plot_contributions(broken)


@pytest.mark.parametrize("axes", [(), (3,)])
def test_time_heatmap_columns_add_up_to_the_scores(axes):
    model = scramble(wrap(cen.layers.ContextualSurvival([5, 10, 30], time_unit="days"), (*axes, 2)))
    explanation = cen.explain(model, [normal(2, *axes, 2), normal(2, 3)]).cumulative()
    ax = cen.analysis.plot_time_heatmap(explanation[1], max_attributes=2)
    assert_allclose(ax.images[0].get_array().sum(axis=0), explanation.scores[1], atol=1e-5)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0", "5", "10", "30"]
    assert "days" in ax.get_xlabel()
    assert plot_dictionary(explanation, output=None if axes else 0).images[0].get_array().shape == (
        3,
        16,
    )


def test_survival_curves_and_calibration():
    predictions = np.log([[0.1, 0.3, 0.6], [0.3, 0.3, 0.4], [0.7, 0.2, 0.1]])
    ax = cen.analysis.plot_survival_curves(predictions, [10, 20], groups=["_$a{$", "_$a{$", "b"])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_$a{$ (mean of 2)", "b"]
    assert_allclose(ax.lines[2].get_ydata(), [1, 0.8, 0.5])
    ax = cen.analysis.plot_calibration(
        predictions, [10, 20], 10, time=[15, 12, 3], event=[0, 1, 1], num_groups=1
    )
    assert_allclose(ax.containers[0].lines[0].get_xydata(), [[1.9 / 3, 2 / 3]])


def test_tag_columns_add_up_to_the_margin_over_the_best_rival():
    allowed = cen.layers.bio_transitions(["O", "B-X", "I-X"])
    layer = cen.layers.ContextualCRF(3, allowed_transitions=allowed)
    model = keras.Sequential([keras.Input((5, 4)), keras.layers.Masking(), layer])
    steps = normal(1, 5, 4) * np.array([1, 0, 1, 1, 1], "float32")[:, None]
    row = cen.explain(scramble(model, scale=1), steps, output_names=["O", "B-X", "I-X"])[0]
    ax = cen.analysis.plot_tags(row, tokens=list("abcd"), max_attributes=2)

    truth = enumerate_chain(row.scores, row.transitions, row.mask)
    changed = truth.paths != row.tags
    rivals = [truth.totals[changed[:, t] & (changed.sum(axis=1) == 1)].max() for t in (0, 2, 3, 4)]
    margins = np.nan_to_num(truth.totals.max() - rivals, posinf=0)  # a tag may be the only choice
    assert_allclose(ax.images[0].get_array().sum(axis=0), margins, atol=1e-5)
    assert ax.get_xticklabels()[1].get_text().startswith(f"b: {row.output_names[row.tags[2]]}, not")
    changes = (row.weights[0] - row.global_weights)[:, row.tags[0]] @ row.attributes[0]
    assert sum(widths(plot_contributions(row, step=0))) + changes == pytest.approx(
        row.scores[0, row.tags[0]], abs=1e-5
    )
    with pytest.raises(ValueError, match="real steps: 0, 2, 3, 4"):
        plot_contributions(row, step=1)


def test_a_text_columns_levels_get_their_own_flat_lines():
    rng = np.random.default_rng(0)
    age = pd.Series(rng.uniform(20, 80, 45), name="age")
    table = pd.DataFrame({"job": np.where(age + rng.normal(0, 10, 45) > 50, "retired", "working")})
    y = 3.0 * (table["job"] == "retired") + rng.normal(0, 0.1, 45)
    explanation = cen.estimators.CENRegressor().fit(table, y).explain(table)
    ax = cen.analysis.plot_weight_against(explanation, "job", age)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["job = retired", "job = working"]
    assert [np.ptp(line.get_ydata()) for line in ax.lines[:2]] == pytest.approx([0, 0], abs=1e-9)
    assert len(cen.analysis.plot_weight_distribution(explanation, "job").patches) == 2


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_colour_images_in_subplots_do_not_overlap(pixels, layout):
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout=layout)
    for row, ax in enumerate(axes):
        plot_weight_image(pixels[row], (5, 2, 3), output="y", ax=ax)
    expected = pixels.weights[0, :, 1].reshape(5, 2, 3).sum(axis=2)
    assert_allclose(axes[0].images[0].get_array(), expected, atol=1e-6)
    figure.canvas.draw()
    bars = [ax.images[0].colorbar.ax.get_tightbbox() for ax in axes]
    for ax in axes:
        for text in (ax.title, ax.yaxis.label):
            assert not any(text.get_window_extent().overlaps(bar) for bar in bars)


def test_a_character_that_the_default_font_lacks_is_drawn_from_another():
    name = "\u24b6"  # a circled A
    explanation = cen.explain(fixed_dense([[2]], [0]), np.ones((1, 1)), attribute_names=[name])
    ax = plot_contributions(explanation)
    ax.figure.canvas.draw()  # a missing glyph would warn
    assert name in ax.get_yticklabels()[0].get_text()
