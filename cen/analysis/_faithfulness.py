"""The result of `faithfulness`. Pickles name this module."""

import dataclasses
from html import escape

import pandas as pd

_MEASURES = ("correlation", "deletion", "insertion")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Faithfulness:
    """How well each method's ranking predicts what removal does. Print it for a summary.

    Attributes:
        curves: The mean score as parts are deleted or inserted, the highest-ranked first. The index
            is the curve and the method, and the columns are the shares of the parts.
        effects: A line for each row and part: the score `lost` without it, the `direct` share of
            that, which the CEN's explanation claims, and the rest, which went `through_context`.
        notes: In words: what was removed, and any method that was left out.
    """

    curves: pd.DataFrame
    effects: pd.DataFrame
    notes: list[str]
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A line for each row and method."""
        return self._table.copy()

    def summary(self) -> pd.DataFrame:
        """A line for each method: means over the rows, and their standard errors (`_se`).

        A higher `correlation` and `insertion` are better, and a lower `deletion`. `seconds` is the
        median time for one row's explanation.
        """
        methods = self._table.groupby("method", sort=False)
        table = methods[list(_MEASURES)].mean().assign(seconds=methods["seconds"].median())
        return table.join(methods[list(_MEASURES)].sem().add_suffix("_se"))

    def _shown(self) -> pd.DataFrame:
        table = self.summary()
        columns = {
            name: table[name].map("{:.2f}".format) + table[f"{name}_se"].map(" ± {:.2f}".format)
            for name in _MEASURES
        }
        shown = pd.DataFrame(columns).replace({" ± nan": "", "nan": "undefined"}, regex=True)
        return shown.assign(seconds=table["seconds"].map("{:.4f}".format)).rename_axis(None)

    def __repr__(self) -> str:
        return "\n".join([self._shown().to_string(), *self.notes])

    def _repr_html_(self) -> str:
        return self._shown().to_html(border=0) + "".join(f"<p>{escape(n)}</p>" for n in self.notes)
