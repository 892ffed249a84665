"""The survival loaders, on small made-up files in the publishers' formats."""

import io
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cen
from cen.datasets import _physionet, _support2, _tables

pytestmark = pytest.mark.table


@pytest.fixture
def support2(tmp_path, monkeypatch):
    """Returns a table, and a function that stores a table's text as the publisher's zip."""
    monkeypatch.setenv("CEN_DATA", str(tmp_path))
    monkeypatch.setattr(_support2, "_ROWS", 40)
    monkeypatch.setattr(_support2, "_DEATHS", 20)
    rng = np.random.default_rng(0)
    names = [*_support2._BASELINE.split(), *_support2._LEAKING.split(), "hospdead"]
    table = pd.DataFrame(rng.normal(size=(40, len(names))), columns=names)
    for name in ("sex", "dzgroup", "income", "race", "ca", "sfdm2", "dnr"):
        table[name] = rng.choice(["a", "b", None], 40)
    table = table.assign(**{"d.time": np.arange(1, 41), "death": np.arange(40) % 2})
    table.loc[::3, "alb"] = np.nan
    (tmp_path / "support2").mkdir()

    def store(text):
        with zipfile.ZipFile(tmp_path / "support2" / "support2csv.zip", "w") as archive:
            archive.writestr("support2.csv", text)

    return table, store


def test_support2_reads_every_header_and_leaks_only_on_request(support2):
    table, store = support2
    loaded = []
    for label in ("sno", "", False):
        store(table.to_csv(index_label=label))
        loaded.append(cen.datasets.load_support2()[0])
        assert_array_equal(loaded[-1].attributes, loaded[0].attributes)
    columns = {name.split("=")[0] for name in loaded[0].attribute_names}
    assert not columns & {"sfdm2", "slos", "surv2m", "hospdead", "death", "d.time"}
    assert "alb=missing" in loaded[0].attribute_names
    assert "slos" in cen.datasets.load_support2("paper")[0].attribute_names
    folds = [cen.datasets.load_support2(fold=fold)[1].targets[:, 0] for fold in range(5)]
    assert sorted(np.concatenate(folds)) == list(range(1, 41))


def test_support2_test_rows_do_not_touch_the_training_rows(support2):
    table, store = support2
    store(table.to_csv())
    train, test = cen.datasets.load_support2()
    table.loc[test.targets[:, 0].astype(int) - 1, ["alb", "sex"]] = [1000.0, "new"]
    store(table.to_csv())
    assert_array_equal(cen.datasets.load_support2()[0].attributes, train.attributes)


def test_support2_refuses_other_content(support2):
    table, store = support2
    for text, message in [
        (table.to_csv(sep=";"), "lacks the comma-separated columns"),
        (table.to_csv(decimal=","), "wrong kind of value"),
        (table[:30].to_csv(), "expected 40 patients"),
    ]:
        store(text)
        with pytest.raises(ValueError, match=message):
            cen.datasets.load_support2()


def test_physionet_resampling(tmp_path, monkeypatch):
    monkeypatch.setenv("CEN_DATA", str(tmp_path))
    monkeypatch.setattr(_physionet, "_STAYS", 4)
    monkeypatch.setattr(_physionet, "_DEATHS", 1)
    monkeypatch.setattr(_tables, "training_rows", lambda *_: np.array([True, True, False]))
    stays = {
        11: "00:00,Gender,0\n00:05,HR,50\n00:20,HR,70\n00:00,Weight,-1\n",
        12: "00:00,Gender,1\n00:00,ICUType,3\n01:00,HR,80\n",
        13: "00:00,Gender,1\n00:40,HR,70\n48:00,HR,65\n",
        14: "",
    }
    folder = tmp_path / "physionet2012"
    folder.mkdir()
    (folder / "Outcomes-a.txt").write_text(
        "RecordID,Length_of_stay,Survival,In-hospital_death\n"
        "11,5,400,0\n12,15,9,1\n13,4,-1,0\n14,-1,-1,0\n"
    )
    with tarfile.open(folder / "set-a.tar.gz", "w:gz") as archive:
        for stay, lines in reversed(stays.items()):
            content = f"Time,Parameter,Value\n00:00,RecordID,{stay}\n{lines}".encode()
            member = tarfile.TarInfo(f"set-a/{stay}.txt")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    train, test = cen.datasets.load_physionet2012()
    assert train.targets.tolist() == [[5, 0], [9, 1]]
    assert train.context.shape == (2, 96, 2)
    assert_allclose(train.context[:, :3, 0], [[-1, -1, -1], [0, 0, 1]], atol=1e-5)  # 60 and 80
    assert_allclose(test.context[0, [1, 94, 95], 0], [0, 0, -0.5], atol=0.01)
    assert np.flatnonzero(test.context[0, :, 1]).tolist() == [1, 95]
    assert_allclose(train.attributes[:, train.attribute_names.index("HR")], [-1, 1], atol=1e-5)
