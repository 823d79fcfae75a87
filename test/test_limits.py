"""The limits of docs/limits.md: input just beyond each is refused, with the figure that the page gives."""

import re
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from emplan_ros.behavior.prompt import check_instruction
from emplan_ros.core.errors import InputError
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.route import Route
from emplan_ros.sensors.calibration import CameraSettings
from emplan_ros.sensors.cloud import read_cloud
from emplan_ros.sensors.lens import read_lens
from emplan_ros.sensors.picture import Picture

PAGE = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")


def png(width):
    return Picture.from_file_bytes(b"\x89PNG" + bytes(12) + struct.pack(">IIBB", width, 1, 8, 2))


def lens(height):
    return read_lens("/front", None, CameraSettings(1, height, 1, 1, 0, 0))


def cloud(count):
    fields = [SimpleNamespace(name=name, offset=0, datatype=7) for name in "xyz"]
    data = np.zeros(4 * count, np.uint8)
    return read_cloud(
        SimpleNamespace(width=count, height=1, point_step=4, is_bigendian=False, fields=fields, data=data)
    )


@pytest.mark.parametrize(
    ("row", "make"),
    [
        ("Image", png),
        ("Image", lens),
        ("Point cloud", cloud),
        ("Route length", lambda metres: Route(np.array([[0, 0], [metres, 0]]))),
        ("Route points", lambda count: Route(np.linspace([0, 0], [9, 0], count))),
        ("Instruction", lambda count: check_instruction("é" * count)),
        ("Vehicle", lambda metres: Vehicle(front=metres)),
    ],
)
def test_the_limit_is_taken_and_one_more_is_refused(row, make):
    limit = int(re.search(rf"^\| {row}[^|]*\| ([\d,]+)", PAGE, re.MULTILINE)[1].replace(",", ""))
    make(limit)
    with pytest.raises(InputError, match=rf"{limit}|{limit:,}"):
        make(limit + 1)
