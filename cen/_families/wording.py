"""How displays, plots and messages speak of an outcome. Each family has a `Wording`."""

import dataclasses
from typing import Any

from cen import _checks
from cen.survival import _data


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Wording:
    """The words for an outcome. The defaults suit numbers."""

    units: str = ""  # of a score
    output: str = "output"
    score: str = "R²"  # what `Family.score` measures
    ratio: str = ""  # a weight's exponential, if that means something

    def name_outputs(self, count: int, given: Any) -> tuple[tuple[str, ...], str | None]:
        """Checks or makes the outputs' names, and that of a lone output's opposite."""
        given = self._default_names(count) if given is None else given
        return _checks.names("output_names", given, count, "outputs"), None

    def _default_names(self, count: int) -> list[str]:
        return [f"{self.output} {i}" for i in range(count)]

    def name_risks(self, outputs: tuple[str, ...], at: float | None) -> tuple[str, ...]:
        """Names the risks, and checks that there is a risk and that it takes `at`."""
        raise ValueError("Only classifiers and survival models predict a risk.")

    def remark(self, outputs: int) -> str | None:
        """What a display must add for the scores to be understood."""
        return None


class Classes(Wording):
    def name_risks(self, outputs: tuple[str, ...], at: float | None) -> tuple[str, ...]:
        if at is not None:
            raise ValueError(f"`at` is a time, for survival models. Received: at={at!r}")
        return tuple(f"probability of {name}" for name in outputs)


class YesOrNo(Classes):
    def name_outputs(self, count: int, given: Any) -> tuple[tuple[str, ...], str | None]:
        given = ["class 0", "class 1"] if count == 1 and given is None else given
        if count == 1 and len(given) == 2:
            negative, positive = _checks.names("output_names", given, 2, "classes")
            return (positive,), negative
        names, _ = super().name_outputs(count, given)
        return names, f"not {names[0]}" if count == 1 else None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Intervals(Wording):
    grid: Any
    time_unit: str | None
    score: str = "log-likelihood"

    def _default_names(self, count: int) -> list[str]:
        edges, unit = _data.edge_labels(self.grid), f" {self.time_unit}" if self.time_unit else ""
        return [f"{'(' if i else '['}{edges[i]}, {edges[i + 1]}]{unit}" for i in range(count)]

    def name_time(self, at: float | None) -> str:
        at = _data.check_horizon(at, self.grid)
        return f"{at:g} {self.time_unit}" if self.time_unit else f"time {at:g}"

    def name_risks(self, outputs: tuple[str, ...], at: float | None) -> tuple[str, ...]:
        return (f"risk by {self.name_time(at)}",)

    def remark(self, outputs: int) -> str:
        return f"Each score is for an event in one interval, as {self.units}."


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Causes(Intervals):
    causes: tuple[str, ...]
    is_proportional: bool
    units: str = "log hazard"
    ratio: str = "Hazard ratio"

    def _default_names(self, count: int) -> list[str]:
        if self.is_proportional:
            return list(self.causes)
        intervals = super()._default_names(len(self.grid))
        return [f"{cause} in {one}" for cause in self.causes for one in intervals]

    def name_risks(self, outputs: tuple[str, ...], at: float | None) -> tuple[str, ...]:
        return tuple(f"risk of {cause} by {self.name_time(at)}" for cause in self.causes)

    def remark(self, outputs: int) -> str:
        mean = " Below is their mean over the intervals." if outputs > len(self.causes) else ""
        return f"Weights are log hazard ratios.{mean} See `.risk(at)` for risks."
