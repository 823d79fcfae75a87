"""Reading other people's pickles without running their code."""

import codecs
import pickle
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError

# NumPy 2 renamed the private modules that NumPy 1's pickles name, so take each function from a pickle's recipe.
_NUMPY = {
    "multiarray._reconstruct": np.zeros(1).__reduce__()[0],
    "multiarray.scalar": np.float64(0).__reduce__()[0],
    "numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
}
_ALLOWED = {
    "numpy.array": np.array,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "_codecs.encode": codecs.encode,  # how protocol 2 spells bytes
    "__builtin__.bytes": bytes,
    **{f"{module}.PosixPath": PurePosixPath for module in ("pathlib", "pathlib._local")},
    **{f"numpy.{core}.{name}": function for core in ("core", "_core") for name, function in _NUMPY.items()},
}


class Inert:
    """Stands in for a class, an enum or a function, and only keeps its attributes and arguments."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments


def load_plain(path: Path, inert: tuple[str, ...] = ()) -> Any:
    """Plain containers, paths and NumPy values. Whatever has a name that begins with one of `inert` becomes `Inert`."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}".startswith(inert):
                return Inert
            if f"{module}.{name}" not in _ALLOWED:
                raise InputError(f"{path} names {module}.{name}; only plain containers and NumPy arrays are unpickled.")
            return _ALLOWED[f"{module}.{name}"]

    with path.open("rb") as file:
        try:
            return Unpickler(file).load()
        except InputError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} is not a whole pickle ({error}). Download or write it again.") from error
