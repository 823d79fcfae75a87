"""The mark of a function that Numba compiles, for the CPU and for CUDA alike.

Such a function is plain Python on numbers, tuples and arrays, and allocates nothing. The mark alone changes nothing,
so the follower and the simulator call these functions without loading Numba.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], dict[str, Any]] = {}  # with their options for the CPU


def compiled(function: Function) -> Function:
    FUNCTIONS[function] = {}
    return function


def inlined(function: Function) -> Function:
    """For a small function in an inner loop, whose call would cost more than its work."""
    FUNCTIONS[function] = {"forceinline": True}
    return function


def vectorised(function: Function) -> Function:
    """For sums that may be added up in any order."""
    FUNCTIONS[function] = {"fastmath": {"reassoc", "contract"}}
    return function


def allocating(function: Function) -> Function:
    """For a function that makes arrays, and so runs only on the CPU."""
    FUNCTIONS[function] = {"_nrt": True}
    return function
