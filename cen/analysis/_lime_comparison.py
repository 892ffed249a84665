"""The result of `compare_with_lime`."""

import dataclasses
from html import escape

import pandas as pd

from cen import _checks
from cen.explanations._explanation import Explanation

_MATCHED = "Matched LIME fits the scores with all attributes and no penalty, as Theorem 7.1 needs."


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LimeComparison:
    """CEN's and LIME's explanations of the same rows. Print it for a summary.

    Attributes:
        cen: CEN's explanation. Weights of softmax classes or tags are centred across them.
        lime: The explanation from matched LIME, in the same units.
        lime_default: Rows by attributes: the coefficients from LIME at its default settings, or
            None. They are changes in the output, and not weights.
        setting: In words, what LIME was pointed at.
    """

    cen: Explanation
    lime: Explanation
    lime_default: pd.DataFrame | None
    setting: str
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """One line for each row. Columns that start with `default_` are for default LIME.

        `cosine`, `sign_agreement` and `top_k_agreement` set matched LIME against the weights, each
        times its attribute's standard deviation, and default LIME against the centred
        contributions. An `error` is the distance from the model's own score at the row, or for
        default LIME from its output. `fidelity` is LIME's weighted R² on its own samples, and
        `spread` its coefficients' relative standard deviation over seeds. The CEN's `seconds`
        include any compiling, while with a fixed context LIME calls only the last layer.
        """
        return self._table.copy()

    def summary(self) -> pd.DataFrame:
        """Each method's means over the rows."""
        agreement = ("cosine", "sign_agreement", "top_k_agreement")
        mean = self._table.mean(numeric_only=True).rename({n: f"lime_{n}" for n in agreement})
        table = mean.set_axis(mean.index.str.split("_", n=1, expand=True)).unstack()
        methods = {"cen": "CEN", "lime": "LIME, matched", "default": "LIME, default"}
        table = table.reindex(
            index=[*methods], columns=[*agreement, "error", "fidelity", "spread", "seconds"]
        )
        return table.rename(methods).dropna(how="all").dropna(axis=1, how="all")

    def _notes(self) -> list[str]:
        notes = [
            f"CEN against LIME on {_checks.count(len(self._table), 'row')}. {self.setting}",
            _MATCHED,
        ]
        if self.lime_default is not None:
            notes.append("Default LIME fits the output, so its error is in the output's units.")
        return notes

    def __repr__(self) -> str:
        table = self.summary().to_string(na_rep="", float_format="{:.3g}".format)
        return "\n".join([*self._notes(), table])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(na_rep="", float_format="{:.3g}".format, border=0)
        return "".join(f"<p>{escape(note)}</p>" for note in self._notes()) + table
