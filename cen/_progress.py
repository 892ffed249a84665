"""Progress bars that appear only when a run turns out to be long."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

DELAY_SECONDS = 2.0


def track(
    items: Iterable[Item],
    total: int | None,
    title: str,
    unit: str,
    verbose: bool,
    at_once: bool = False,
) -> Iterable[Item]:
    if not verbose or total == 1:
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, desc=title, unit=unit, delay=0 if at_once else DELAY_SECONDS)
