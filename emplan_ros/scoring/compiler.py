"""Compiling the marked functions with Numba, and keeping their machine code."""

import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.extending import overload

from emplan_ros.scoring.compiled import FUNCTIONS
from emplan_ros.scoring.scene import Scene

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_log = logging.getLogger(__name__)


def register(function: Callable[..., Any], overload: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call a plain function."""
    overload(function, strict=False, **options)(lambda *arguments, **named: function)


def entry_point(function: Any, slow_part: str | None = None) -> Any:
    """The function compiled for the CPU, to be called from Python. A `slow_part` is named while it is compiled."""
    # Numba would notice a change only in the function's own file, so its name in the cache covers them all.
    sources = _register_all() + Path(inspect.getfile(function)).read_bytes()
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:12]}"
    try:
        compiled = numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # no folder can be written to
        return numba.njit(function, nogil=True, **_OPTIONS)
    folder = Path(compiled.stats.cache_path)

    def call(*arguments: Any) -> Any:
        if not compiled.signatures and not any(folder.glob(f"*{function.__qualname__}*.nbc")):
            with FileLock(folder / f"{function.__name__}.lock"):  # of several workers, one compiles and the rest load
                if slow_part and not any(folder.glob(f"*{function.__qualname__}*.nbc")):
                    _log.warning("Compiling the scorer's %s. This is done only once.", slow_part)
                compiled.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return call


@cache
def _register_all() -> bytes:
    """Returns the sources that their machine code depends on."""
    for function, options in FUNCTIONS.items():
        # Without Numba's runtime, passing an array costs no counting of references.
        options = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS, **options}
        register(function, overload, target="cpu", jit_options=options)
    return b"".join(Path(file).read_bytes() for file in sorted({inspect.getfile(each) for each in (*FUNCTIONS, Scene)}))
