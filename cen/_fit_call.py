"""Looks at the arguments of the Keras training call that is running, for warnings only."""

import inspect
from typing import Any


def arguments() -> dict[str, Any]:
    """Those of the nearest `fit` or `train_on_batch`. Keras tells layers none of them."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in ("fit", "train_on_batch") and "class_weight" in frame.f_locals:
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}
