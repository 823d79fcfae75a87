from types import SimpleNamespace

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.sensors.cloud import read_cloud

POINTS = np.random.default_rng(0).uniform(-50, 50, (24, 3)).astype(np.float32)
CODES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8, "u8": 10}
LAYOUTS = {
    "packed": ({"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}, 12),
    "velodyne": ({"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8), "ring": ("u2", 16), "time": ("f4", 18)}, 22),
    "shuffled doubles": ({"tag": ("u1", 0), "z": ("f8", 1), "x": ("f8", 9), "y": ("f8", 24)}, 40),
}


def cloud(points=POINTS, layout=LAYOUTS["packed"], height=1, padding=0, big=False):
    fields, step = layout
    formats, offsets = zip(*(("<>"[big] + kind, offset) for kind, offset in fields.values()), strict=True)
    rows = np.zeros(len(points), {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": step})
    rows["x"], rows["y"], rows["z"] = points.T
    data = np.pad(rows.view(np.uint8).reshape(height, -1), ((0, 0), (0, padding)), constant_values=255)
    described = [SimpleNamespace(name=n, offset=at, datatype=CODES[kind], count=1) for n, (kind, at) in fields.items()]
    shape = {"height": height, "width": len(points) // height, "point_step": step, "row_step": data.shape[1]}
    return SimpleNamespace(header=None, fields=described, is_bigendian=big, data=data.ravel(), is_dense=True, **shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("height", "padding", "big"), [(1, 0, False), (4, 0, True), (4, 10, False)])
def test_any_layout(layout, height, padding, big):
    np.testing.assert_array_equal(read_cloud(cloud(POINTS, LAYOUTS[layout], height, padding, big)), POINTS)


def test_odd_fields_and_a_missing_row_step_do_no_harm():
    message = cloud(layout=(LAYOUTS["packed"][0] | {"stamp": ("u8", 16)}, 24))
    message.fields += [SimpleNamespace(name="_", offset=12, datatype=2, count=0)] * 2
    message.row_step = 0
    np.testing.assert_array_equal(read_cloud(message), POINTS)


def test_beams_without_a_return_are_dropped_though_the_cloud_says_it_is_dense():
    points = POINTS.copy()
    points[0, 1], points[1, 2], points[2] = np.nan, np.inf, 0
    np.testing.assert_array_equal(read_cloud(cloud(points)), POINTS[3:])
    assert read_cloud(cloud(POINTS[:0])).shape == (0, 3)


def test_a_large_cloud_is_cut_down_from_all_of_its_beams():
    points = np.tile(np.arange(1, 33.0)[:, None], (100, 3))
    kept = read_cloud(cloud(points), most=800)
    assert len(kept) == 800 and len(np.unique(kept)) == 32


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"data": bytes(100)}, "100 bytes"), ({"point_step": 8}, "of 8 bytes"), ({"fields": []}, "x, y and z")],
)
def test_a_broken_cloud_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        read_cloud(SimpleNamespace(**vars(cloud()) | change))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_against_sensor_msgs_py(layout):
    theirs = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from sensor_msgs.msg import PointCloud2, PointField

    points = POINTS.copy()
    points[5] = np.nan
    ours = cloud(points, LAYOUTS[layout], height=4)
    fields = [PointField(**vars(field)) for field in ours.fields]
    shape = {name: getattr(ours, name) for name in ("height", "width", "point_step", "row_step")}
    message = PointCloud2(fields=fields, data=ours.data.tobytes(), is_dense=False, **shape)
    expected = theirs.read_points(message, ["x", "y", "z"], skip_nans=True)
    np.testing.assert_array_equal(read_cloud(message), np.column_stack([expected[name] for name in "xyz"]))
