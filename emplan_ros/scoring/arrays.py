"""NumPy's arrays and torch's tensors alike.

Importing torch takes longer than scoring a small split, and 250 MB in each worker. So the scorer works in the library
of the poses that it is given, and never imports the other.
"""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from emplan_ros.core.geometry import Array

if TYPE_CHECKING:
    from torch import Tensor

Values: TypeAlias = Any  # an array or a tensor


def library(values: Values) -> Any:
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["torch"]


def as_type(values: Values, name: str) -> Values:
    return values.astype(name, copy=False) if library(values) is np else values.to(getattr(library(values), name))


def to_array(values: Values) -> Array:
    array: Array = values if library(values) is np else values.numpy(force=True)
    return array


def beside(array: Array, other: Values) -> Values:
    """In the library of `other`, and on its device."""
    return array if library(other) is np else upload(array, other.device)


def upload(array: Array, device: Any) -> "Tensor":
    """Without waiting for the work that the device has queued, which CUDA promises only from pinned memory.

    torch does not reuse that memory until the copy is done.
    """
    tensor: Tensor = sys.modules["torch"].from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
