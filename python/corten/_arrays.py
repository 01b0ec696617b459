"""The slow ways in and out, for values that are not plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corten.errors import InvalidArgument


def _dtype(name: str) -> np.dtype[Any]:
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def to_array(value: ArrayLike, name: str, dtype: str, declared: str) -> NDArray[Any]:
    """Return the bits of a value of the input's type, as unsigned integers.

    Lists and numbers are given that type. An array must have it.
    """
    wanted = _dtype(dtype)
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.name != dtype:
            raise InvalidArgument(f"input '{name}' is {value.dtype.name}; expected {declared}")
        return np.array(value, dtype=wanted, order="C").view(f"u{wanted.itemsize}")
    try:
        found = np.asarray(value)
        array = np.asarray(value, dtype=wanted)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"input '{name}' cannot be read as {dtype}: {error}") from None
    is_exact = "float" in dtype or np.array_equal(found, array)
    if found.dtype.kind not in "biuf" or not is_exact:
        raise InvalidArgument(f"input '{name}' has values that are not {dtype}")
    return array.view(f"u{wanted.itemsize}")


def from_bits(bits: NDArray[Any], dtype: str) -> NDArray[Any]:
    """View unsigned integers as a type that NumPy itself lacks."""
    return bits.view(_dtype(dtype))
