"""The two ways to make a message. With either, a field that is left out is zero or empty."""

import array
import importlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

Message: TypeAlias = Any
Factory: TypeAlias = Callable[..., Message]


def own_definitions() -> dict[str, str]:
    """The text of this package's messages by type name, for a typestore."""
    files = sorted(Path(__file__).with_name("definitions").glob("*.msg"))
    return {f"emplan_ros/msg/{file.stem}": file.read_text(encoding="utf-8") for file in files}


@cache
def _generated_class(name: str) -> Any:
    package, message = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), message)


def rclpy_message(name: str, /, **fields: Any) -> Message:
    """`rclpy_message("geometry_msgs/Point", x=1.0)`. Give floats as floats: rclpy sends garbage for an int."""
    for field, value in fields.items():
        if isinstance(value, np.generic):
            fields[field] = value.item()
        elif isinstance(value, np.ndarray):
            # rclpy takes an `array` whole, and checks any other sequence element by element.
            fields[field] = array.array("B", value.tobytes()) if value.dtype == np.uint8 else value.ravel().tolist()
    return _generated_class(name)(**fields)


def bag_factory(typestore: "Typestore") -> Factory:
    """The counterpart of `rclpy_message` for rosbags, whose classes want every field, and arrays from NumPy."""
    from rosbags.interfaces import Nodetype

    @cache
    def layout(name: str) -> tuple[Any, dict[str, Callable[[], Any]], dict[str, str]]:
        """A type's class with its constant defaults, makers of its other defaults, and the dtypes of its arrays."""
        constants, makers, dtypes = {}, dict[str, Callable[[], Any]](), {}
        definition: Any = typestore.fielddefs[name.replace("/", "/msg/")][1]
        for field, (kind, detail) in definition:
            if kind == Nodetype.BASE:
                constants[field] = "" if detail[0] == "string" else np.zeros((), detail[0]).item()
            elif kind == Nodetype.NAME:
                makers[field] = partial(new, detail.replace("/msg/", "/"))
            elif detail[0][0] == Nodetype.BASE and (dtype := detail[0][1][0]) != "string":
                dtypes[field] = dtype
                makers[field] = partial(np.zeros, detail[1] if kind == Nodetype.ARRAY else 0, dtype)
            else:
                makers[field] = list
        if name == "geometry_msgs/Quaternion":
            constants["w"] = 1.0
        return partial(typestore.types[name.replace("/", "/msg/")], **constants), makers, dtypes

    def new(name: str, /, **fields: Any) -> Message:
        kind, makers, dtypes = layout(name)
        if dtypes:
            fields |= {field: np.asarray(fields[field], dtypes[field]).ravel() for field in dtypes.keys() & fields}
        for field in makers:
            if field not in fields:
                fields[field] = makers[field]()
        return kind(**fields)

    return new
