"""The plain data in which columns and rules are stored. `formats.codec` puts their records together."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Record = dict[str, Any]
"""JSON: dicts, lists and scalars. Its keys are part of the file format, so changing one takes a new version."""


def read_array(values: Any, dtype: type, length: int | None = None) -> NDArray[Any]:
    """A stored list of numbers as an array. Raises if it holds anything else, or does not have this ``length``."""
    array: NDArray[Any] = np.array(values).astype(dtype, casting="safe") if len(values) else np.zeros(0, dtype)
    if array.shape != (len(array) if length is None else length,):
        raise ValueError(f"a list has the shape {array.shape}, where {length} numbers belong")
    return array
