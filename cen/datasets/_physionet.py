"""Set A of the PhysioNet 2012 challenge (Silva, Moody, Scott, Celi and Mark)."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd

from cen._types import Array
from cen.datasets import _files, _tables
from cen.datasets._dataset import Dataset
from cen.survival import make_targets

_URL = "https://physionet.org/files/challenge-2012/1.0.0/"
_STAYS, _DEATHS = 4000, 554
_STEPS, _MINUTES = 96, 30
_FIXED = ["Age", "Gender", "Height", "ICUType"]
_UNITS = {1: "coronary", 2: "cardiac surgery", 3: "medical", 4: "surgical"}


def load_physionet2012(
    *, fold: int = 0, num_folds: int = 5, seed: int = 0
) -> tuple[Dataset, Dataset]:
    """Loads 3,940 intensive-care stays: those of the 4,000 in set A whose length is known.

    The targets are days from admission to intensive care. Death in hospital is the event, timed
    by the `Survival` column. Discharge censors, at `Length_of_stay`.

    The context is the first 48 hours in 96 steps of 30 minutes, (rows, 96, 74). Its first 37
    channels, in alphabetical order, hold each variable's latest half-hour mean, standardised, and
    zero before its first measurement. The other 37 are 1 where it was measured in that step.
    The attributes are each variable's last measurement, with age, sex, height and type of unit.
    Clipping, imputation and scaling are fitted on the training rows only.

    Args:
        fold: Which cross-validation fold holds the test rows.
        num_folds: How many folds there are.
        seed: The seed of the split into folds.

    Returns:
        The training and the test `Dataset`.
    """
    outcomes = _files.load("physionet2012", _URL + "Outcomes-a.txt", _read_outcomes)
    outcomes = outcomes[outcomes["Length_of_stay"] >= 0]
    train = _tables.training_rows(len(outcomes), fold, num_folds, seed)
    records = _files.load("physionet2012", _URL + "set-a.tar.gz", _read_records)
    records["row"] = outcomes.index.get_indexer(records["stay"])
    records = records[(records["row"] >= 0) & (records["Value"] >= 0)]  # -1 means missing

    last = (
        records.groupby(["row", "Parameter"])["Value"]
        .last()
        .unstack()
        .reindex(range(len(outcomes)))
    )
    last["Gender"] = last["Gender"].map({0: "female", 1: "male"})
    last["ICUType"] = last["ICUType"].map(_UNITS)
    attributes, names = _tables.encode(last, train)
    died = outcomes["In-hospital_death"] == 1
    days = outcomes["Survival"].where(died, outcomes["Length_of_stay"])
    data = Dataset(
        context=_resample(records[~records["Parameter"].isin(_FIXED)], train),
        attributes=attributes,
        targets=make_targets(time=days, event=died),
        attribute_names=names,
    )
    return data[train], data[~train]


def _resample(records: pd.DataFrame, train: Array) -> Array:
    channel, variables = pd.factorize(records["Parameter"], sort=True)
    step = np.minimum(records["minute"] // _MINUTES, _STEPS - 1)  # 48:00 joins the last step
    means = records["Value"].groupby([records["row"], step, channel]).mean()
    series = np.full((len(train), _STEPS, len(variables)), np.nan, "float32")
    series[tuple(means.index.get_level_values(level) for level in range(3))] = means
    measured = ~np.isnan(series)
    for values in np.moveaxis(series, -1, 0):
        seen = values[train][~np.isnan(values[train])]
        if not len(seen):
            values[:] = np.nan
            continue
        low, high = np.quantile(seen, [0.005, 0.995])
        seen = seen.clip(low, high)
        values[:] = (values.clip(low, high) - seen.mean()) / (seen.std() or 1)
    latest = np.maximum.accumulate(measured * np.arange(_STEPS)[:, None], axis=1)
    filled = np.nan_to_num(np.take_along_axis(series, latest, axis=1))
    return np.concatenate([filled, measured], axis=-1, dtype="float32")


def _read_outcomes(path: Path) -> pd.DataFrame:
    columns = ["RecordID", "Length_of_stay", "Survival", "In-hospital_death"]
    outcomes = pd.read_csv(path, usecols=columns, dtype=int).set_index("RecordID").sort_index()
    found = (len(outcomes), outcomes["In-hospital_death"].sum())
    if found != (_STAYS, _DEATHS):
        raise ValueError(
            f"expected {_STAYS} stays and {_DEATHS} deaths, and found {found[0]} and {found[1]}"
        )
    return outcomes


def _read_records(path: Path) -> pd.DataFrame:
    """Every stay's measurements, in time order. Nothing is extracted to disk."""
    bodies = []
    with tarfile.open(path) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file is not None and Path(member.name).stem.isdigit():
                bodies.append(file.read().partition(b"\n")[2])
    if len(bodies) != _STAYS:
        raise ValueError(f"expected {_STAYS} stays, and found {len(bodies)}")
    names = ["Time", "Parameter", "Value"]
    records = pd.read_csv(io.BytesIO(b"\n".join(bodies)), names=names, dtype={"Value": float})
    starts = records["Parameter"] == "RecordID"
    records["stay"] = records["Value"].where(starts).ffill().astype(int)
    minutes = {t: 60 * int(t[:-3]) + int(t[-2:]) for t in records["Time"].unique()}
    records["minute"] = records["Time"].map(minutes)
    return records[~starts].dropna().sort_values(["stay", "minute"], kind="stable")
