"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # of whichever back end Keras runs on
Shape: TypeAlias = tuple[int | None, ...]
