"""The SUPPORT study of seriously ill hospital patients (Knaus et al. 1995)."""

from pathlib import Path

import pandas as pd

from cen import _checks
from cen.datasets import _files, _tables
from cen.datasets._dataset import Dataset
from cen.survival import make_targets

_URL = "https://hbiostat.org/data/repo/support2csv.zip"
_ROWS, _DEATHS = 9105, 6201
_BASELINE = (
    "age sex dzgroup num.co edu income scoma race hday diabetes dementia ca meanbp wblc hrt resp "
    "temp pafi alb bili crea sod ph glucose bun urine"
)
# Outcomes, later measurements, and other models' scores.
_LEAKING = (
    "slos charges totcst totmcst avtisst sfdm2 surv2m surv6m prg2m prg6m dnr dnrday aps sps adlp "
    "adls adlsc"
)


def load_support2(
    features: str = "baseline", *, fold: int = 0, num_folds: int = 5, seed: int = 0
) -> tuple[Dataset, Dataset]:
    """Loads SUPPORT2's 9,105 patients, with their days to death or censoring as the targets.

    The context equals the attributes. Numbers are clipped, imputed and standardised on the
    training rows only; a category is coded against its commonest level.

    Args:
        features: `"baseline"` for what is known by the study's third day. `"paper"` adds columns
            that give the outcome away, as the paper's features do: use it only to study the leak.
        fold: Which cross-validation fold holds the test rows.
        num_folds: How many folds there are.
        seed: The seed of the split into folds.

    Returns:
        The training and the test `Dataset`.
    """
    _checks.choice("features", features, ("baseline", "paper"))
    table = read_table()
    train = _tables.training_rows(len(table), fold, num_folds, seed)
    attributes, names = _tables.encode(table[columns(features)], train)
    targets = make_targets(time=table["d.time"], event=table["death"])
    data = Dataset(
        context=attributes, attributes=attributes, targets=targets, attribute_names=names
    )
    return data[train], data[~train]


def columns(features: str) -> list[str]:
    return _BASELINE.split() + (_LEAKING.split() if features == "paper" else [])


def read_table() -> pd.DataFrame:
    return _files.load("support2", _URL, _read, also=("support2.csv", "support2.csv.gz"))


def _read(path: Path) -> pd.DataFrame:
    # Where the header leaves the first column unnamed, pandas takes it as the index.
    table = pd.read_csv(path, skipinitialspace=True)
    needed = [*columns("paper"), "d.time", "death"]
    missing = [name for name in needed if name not in table]
    if missing:
        raise ValueError(f"it lacks the comma-separated columns {_checks.listing(missing)}")
    table = table[needed].dropna(how="all").reset_index(drop=True)
    text = table.columns.difference(table.select_dtypes("number").columns)
    unexpected = text.symmetric_difference(
        ["sex", "dzgroup", "income", "race", "ca", "sfdm2", "dnr"]
    )
    if len(unexpected):
        raise ValueError(f"the columns {_checks.listing(unexpected)} hold the wrong kind of value")
    if (len(table), table["death"].sum()) != (_ROWS, _DEATHS):
        raise ValueError(
            f"expected {_ROWS} patients and {_DEATHS} deaths, and found {len(table)} and "
            f"{table['death'].sum()}"
        )
    return table.assign(**{name: table[name].str.strip() for name in text})
