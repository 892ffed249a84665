"""Streaming, summaries and the memory guard."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from forms import FORMS
from helpers import fixed_dense, normal

import cen
from cen import _memory
from cen.explanations import _explanation, _parts


def test_batches_add_up_to_the_whole():
    model = fixed_dense(normal(3, 2), [0, 1])
    table = pd.DataFrame(normal(10, 3), list("abcdefghij"), list("xyz"))
    pieces = list(cen.explain_batches(model, table, batch_size=4))
    assert [len(piece) for piece in pieces] == [4, 4, 2]
    whole = cen.explain(model, table).to_frame()
    pd.testing.assert_frame_equal(pd.concat(piece.to_frame() for piece in pieces), whole, atol=1e-6)


def test_batches_are_read_lazily_and_number_their_rows():
    endless = (normal(5, 3, seed=seed) for seed in itertools.count())
    pieces = itertools.islice(cen.explain_batches(fixed_dense(normal(3, 1), [0]), endless), 2)
    assert [list(piece.index) for piece in pieces] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_a_memory_mapped_file_is_not_copied(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", "float64", (400_000, 20))
    model = fixed_dense(normal(20, 1), [0])
    next(cen.explain_batches(model, rows))
    tracemalloc.start()
    count = sum(len(piece) for piece in cen.explain_batches(model, rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(rows)
    assert peak < rows.nbytes / 10


@pytest.mark.parametrize(
    "name", ["regression", "multiclass", "steps_each", "survival_each", "chain"]
)
def test_summaries_equal_the_full_table(name, monkeypatch):
    monkeypatch.setattr(_parts, "_CHUNK_SIZE", 40)
    explanation = cen.explain(FORMS[name].model("dictionary"), FORMS[name].inputs)
    table = explanation.to_frame()["contribution"].unstack("output")[explanation.output_names]
    is_centred = name not in ("regression", "survival_each")
    expected = table.sub(is_centred * table.mean(axis=1), axis=0).abs().groupby("attribute").mean()
    np.testing.assert_allclose(explanation.importance().sort_index(), expected, atol=1e-6)

    top = explanation.top_attributes(2, output=1)
    column = table.iloc[:, 1].unstack("attribute")
    np.testing.assert_allclose(
        top["contribution"].abs(), -np.sort(-column.abs())[:, :2].ravel(), atol=1e-6
    )
    assert list(top.xs(1, level="rank")["attribute"]) == list(column.abs().idxmax(axis=1))


def test_top_attributes_follow_each_rows_prediction():
    explanation = cen.explain(fixed_dense([[4, 0], [0, 2]], [0, 0], "softmax"), np.eye(2))
    assert explanation.top_attributes(1).to_numpy().tolist() == [
        ["class 0", "attribute 0", 4],
        ["class 1", "attribute 1", 2],
    ]


def test_an_array_that_cannot_fit_is_refused_at_once():
    small = cen.explain(fixed_dense(normal(1000, 100), np.zeros(100)), normal(1, 1000))._parts
    rows = {
        name: np.broadcast_to(getattr(small, name), (10**8, getattr(small, name).shape[1]))
        for name in ("attributes", "codes")
    }
    huge = _explanation.from_parts(small.replace(**rows))
    for read in (lambda: huge.weights, lambda: huge.contributions, huge.to_frame):
        with pytest.raises(MemoryError, match=r"GB.*explanation\[:1000\].*explain_batches"):
            read()
    assert 1e8 < _memory.available() < 1e14
