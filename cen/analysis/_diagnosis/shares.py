"""How a layer's score divides into global weights, their changes and the context's own part."""

import dataclasses
from typing import Self

import numpy as np

from cen._types import Array
from cen.analysis._diagnosis import Finding
from cen.analysis._diagnosis.observations import Observations
from cen.explanations._linear_parts import LinearParts

_NAMES = ("global weights", "changes of weight", "context's own part")
_BUILT_BIAS = 0.2  # of the score's standard deviation


@dataclasses.dataclass(frozen=True)
class Split:
    """A score in three (rows, [steps], outputs) parts, measured from the rows' mean attributes."""

    data: Observations
    shared: Array
    changes: Array
    own: Array

    @classmethod
    def of(cls, data: Observations) -> Self:
        parts = data.parts.unconstrained()
        at_mean = parts.at_mean_attributes()
        whole, plain = parts.scores(), parts.with_mean_codes().scores()
        own = at_mean.scores() - (start := at_mean.with_mean_codes().scores())
        return cls(data, plain - start, whole - plain - own, own)

    def _readable(self, scores: Array) -> Array:
        family = self.data.family.cumulative()
        return family.centre(family.view(self.data.parts.flat(scores).astype(float)))

    def shares(self) -> Array:
        """Each part's share of the three parts' summed variances."""
        parts = (self.shared, self.changes, self.own)
        variances = np.array([self._readable(one).var(axis=0).sum() for one in parts])
        return variances / (variances.sum() or 1)

    def built_bias(self) -> float:
        """The changes' mean effect on the score, over the score's standard deviation."""
        spread = self._readable(self.shared + self.changes + self.own).var(axis=0).sum() ** 0.5
        return float(np.linalg.norm(self._readable(self.changes).mean(axis=0)) / (spread or 1))

    def with_global_weights(self, keeps_own: bool) -> LinearParts:
        """The model with the changes' mean effect moved into its intercept."""
        parts = self.data.parts
        offset = parts.flat(self.changes).mean(axis=0) + (self.own if keeps_own else 0 * self.own)
        offset = offset if parts.offset is None else offset + parts.offset
        return parts.with_mean_codes().replace(offset=offset)


def check_shares(split: Split, own: Array) -> Finding:
    data, shares, built = split.data, split.shares(), split.built_bias()
    figures = {f"share of the {name}": one for name, one in zip(_NAMES, shares, strict=True)}
    figures["bias built by the changes"] = built
    answer = (
        f"The global weights carry {shares[0]:.0%} of the score's variation, the changes of weight "
        f"{shares[1]:.0%}, and the context's own part {shares[2]:.0%}."
    )
    question = "What carries the score?"
    gains = data.error(data.predict(split.with_global_weights(keeps_own=True))) - data.error(own)
    if built < _BUILT_BIAS or data.is_clear(gains):
        advice = "A printed row shows all three. No attribute explains the context's own part."
        return Finding(question, "ok", answer, advice, figures)
    answer += (
        " The weights move with or against their own attributes' values, which shifts the mean "
        f"score by {built:.2f} of its standard deviation. A constant in their place does as well."
    )
    advice = "Stop training earlier, on validation rows, or keep the attributes out of the context."
    if data.parts.mean_codes is None:
        advice = (
            "Train the default form, `attributes_first=True`, which learns its intercept first."
        )
    verdict = "Do not use these explanations: the changing weights only build a bias."
    return Finding(question, "problem", answer, advice, figures, verdict)
