"""Names for an explanation's attributes and outputs."""

import functools
from collections.abc import Sequence
from typing import Any

from cen import _checks
from cen._types import Array


def name_axes(
    fields: dict[str, Any],
    attribute_names: Sequence[Any] | None,
    output_names: Sequence[Any] | None,
) -> dict[str, Any]:
    """Checks the given names or makes some, as fields of `Parts`."""
    width, defaults = fields["atoms"].shape[1], default_outputs(fields)
    result: dict[str, Any] = {
        "attribute_names": _default_attributes(width)
        if attribute_names is None
        else _checks.names("attribute_names", attribute_names, width, "attributes")
    }
    if fields["link"] == "sigmoid" and len(defaults) == 1:
        classes = ["class 0", "class 1"] if output_names is None else output_names
        if len(classes) == 2:
            negative, positive = _checks.names("output_names", classes, 2, "classes")
            return result | {"output_names": (positive,), "negative_name": negative}
        if len(classes) == 1:
            result["negative_name"] = f"not {next(iter(classes))}"
    given = defaults if output_names is None else output_names
    return result | {"output_names": _checks.names("output_names", given, len(defaults), "outputs")}


@functools.lru_cache(maxsize=8)
def _default_attributes(width: int) -> tuple[str, ...]:
    return tuple(f"attribute {i}" for i in range(width))


def edge_labels(grid: Array) -> list[str]:
    """Zero and the edges, with as few digits as keep them apart."""
    whole_digits = len(f"{grid[-1]:.0f}")
    for digits in range(max(4, whole_digits), 40):
        labels = [f"{edge:.{digits}g}" for edge in (0, *grid)]
        if len(set(labels)) == len(labels):
            break
    return labels


def default_outputs(fields: dict[str, Any]) -> list[str]:
    if fields["family"] == "survival":
        edges = edge_labels(fields["time_grid"])
        unit = f" {fields['time_unit']}" if fields["time_unit"] else ""
        return [
            f"{'(' if i else '['}{edges[i]}, {edges[i + 1]}]{unit}" for i in range(len(edges) - 1)
        ]
    word = {"softmax": "class", "log_softmax": "class", "chain": "tag"}.get(
        fields["link"], "output"
    )
    return [f"{word} {i}" for i in range(fields["atoms"].shape[2])]
