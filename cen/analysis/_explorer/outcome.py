"""What a page can explain of a model's scores, and how it speaks of them."""

from typing import Any

import numpy as np

from cen._families.base import Views
from cen.explanations._parts import Parts


def views(parts: Parts) -> Views:
    if parts.has_steps or not parts.is_exact:
        raise ValueError(
            "The explorer needs one exact explanation for each row, which a mixture or a layer "
            "with a prediction for each step does not give. Use `write_report`."
        )
    return parts.views()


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
    if family.causes():  # the page adds each cause's scores to its baseline
        found["baseline"] = family.curves(np.zeros((1, parts.num_outputs)))[0].tolist()
    return found | {"grid": np.asarray(grid).tolist(), "timeUnit": family.time_unit}
