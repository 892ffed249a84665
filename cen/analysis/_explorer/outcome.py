"""What a page can explain of a model's scores, and how it speaks of them."""

from typing import Any, NamedTuple

import numpy as np

from cen._types import Array
from cen.explanations._parts import Parts


class Views(NamedTuple):
    """The scores that a reader can choose from: each class's, target's or cause's."""

    names: list[str]
    matrix: Array  # (outputs, views)
    units: str


def views(parts: Parts) -> Views:
    if parts.has_steps or not parts.is_exact:
        raise ValueError(
            "The explorer needs one exact explanation for each row, which a mixture or a layer "
            "with a prediction for each step does not give. Use `write_report`."
        )
    family, names, unit = parts.family, list(parts.names.outputs), np.eye(parts.num_outputs)
    units = family.wording.units
    if pools := family.pools():
        units += "" if len(names) == len(pools) else ", averaged over time"
        return Views(list(pools), np.transpose([*pools.values()]), units)
    if family.scores_accumulate:
        matrix = family.cumulative().view(unit).mean(axis=1, keepdims=True)
        return Views(["the event"], matrix, "log-odds against surviving, averaged over time")
    if family.has_classes and len(names) == 1:
        negative = parts.names.negative or f"not {names[0]}"
        return Views([negative, *names], np.array([[-1.0, 1.0]]), units)
    return Views(names, family.centre(unit), units)


def describe(parts: Parts, own: Views) -> dict[str, Any]:
    family, grid = parts.family, parts.family.time_grid
    found = {
        "family": family.name,
        "hasClasses": family.has_classes and (family.is_relative or parts.num_outputs == 1),
        "views": own.names,
        "matrix": own.matrix.tolist(),
        "units": own.units,
        "note": parts.caveat,
        "scores": parts.scores().astype(float),
    }
    if grid is None:
        return found
    if family.pools():  # the page adds each cause's scores to its baseline
        found["baseline"] = family.curves(np.zeros((1, parts.num_outputs)))[0].tolist()
    return found | {"grid": np.asarray(grid).tolist(), "timeUnit": family.time_unit}
