"""Type aliases."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import keras
import pandas as pd
from numpy.typing import ArrayLike as ArrayLike
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # of whichever back end Keras runs on
Shape: TypeAlias = tuple[int | None, ...]
Table: TypeAlias = pd.DataFrame | ArrayLike
ColumnChoice: TypeAlias = Iterable[Hashable] | str | int | None  # labels, positions or a mask
LayerChoice: TypeAlias = keras.Layer | str | None  # a contextual layer or its name
Identifier: TypeAlias = Callable | str | dict | None  # what `keras.activations.get` and such take
