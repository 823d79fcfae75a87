"""The two ways to make a message. With either, a field that is left out is zero or empty."""

import array
import importlib
from collections.abc import Callable
from functools import cache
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

    def default(kind: Any, detail: Any) -> Any:
        if kind == Nodetype.NAME:
            return new(detail.replace("/msg/", "/"))
        if kind == Nodetype.BASE:
            return "" if detail[0] == "string" else np.zeros((), detail[0]).item()
        return [default(*detail[0]) for _ in range(detail[1] if kind == Nodetype.ARRAY else 0)]

    def new(name: str, /, **fields: Any) -> Message:
        name = name.replace("/", "/msg/")
        for field, (kind, detail) in typestore.fielddefs[name][1]:
            if field not in fields:
                fields[field] = 1.0 if (name, field) == ("geometry_msgs/msg/Quaternion", "w") else default(kind, detail)
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                element_kind, element = detail[0]  # type: ignore[misc]
                if element_kind == Nodetype.BASE and element[0] != "string":
                    fields[field] = np.asarray(fields[field], element[0]).ravel()
        return typestore.types[name](**fields)

    return new
