"""A bag's LiDAR in a replay: the obstacle check, the rule scores, and what the outputs show of it."""

import numpy as np
import pytest
import simplejpeg

from emplan_ros.core.geometry import to_world
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.messages.basic import to_header, to_transform
from test.logs.bags.drives import ORIGIN, START_NS, drive, new, straight, write_bag
from test.runs.replay.test_replay import rows

WALL_M = 32.0


def towards_a_wall(mounted=True):
    """The driver brakes from 8 m/s and stops after 24 m; the scripted network keeps its speed."""

    def motion(time):
        return straight(8, -4 / 3)(min(time, 6))

    x, y = np.meshgrid(np.arange(-8, 50, 0.4), np.arange(-8, 8, 0.4))
    road = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    y, z = np.meshgrid(np.arange(-4, 4, 0.1), np.arange(0.3, 2, 0.2))
    wall = np.column_stack([np.full(y.size, WALL_M), y.ravel(), z.ravel()])
    fields = [
        new("sensor_msgs/PointField", name=name, offset=4 * at, datatype=7, count=1) for at, name in enumerate("xyz")
    ]
    for topic, arrival_ns, message in drive(7, motion):
        if topic == "/tf_static" and mounted:
            message.transforms.append(to_transform(new, 0, "base_link", "lidar", (0, 0, 2), (1, 0, 0, 0)))
        yield topic, arrival_ns, message
        if topic == "/odom" and (arrival_ns - START_NS) % 250_000_000 == 0:
            car = motion((arrival_ns - START_NS) * 1e-9)[0]
            points = (np.vstack([road[road[:, 0] < WALL_M], wall]) - [car, 0, 2]).astype(np.float32)
            sizes = {"height": 1, "width": len(points), "point_step": 12, "row_step": points.nbytes}
            header, data = to_header(new, arrival_ns, "lidar"), points.view(np.uint8)
            yield (
                "/points",
                arrival_ns,
                new("sensor_msgs/PointCloud2", header=header, fields=fields, data=data, **sizes),
            )


def furthest(tmp_path):
    """From 1 s on, when the wall has been seen to stand."""
    return max(float(row["x"]) for row in rows(tmp_path / "out" / "plans.csv")[18:]) - ORIGIN[0]


def test_a_plan_into_a_wall_is_the_worst_moment_unless_the_check_vetoes_it(replay, network, tmp_path):
    bag = write_bag(tmp_path / "bag", towards_a_wall())
    summary = replay(bag, "--no-obstacle-check")
    assert furthest(tmp_path) > WALL_M
    assert summary["rules"]["collisions"] >= 1 and summary["worst"][0]["collision"]
    written = Bag.open(tmp_path / "out" / "plans.mcap")
    standing = [*written.messages(["/planner/debug/obstacles"])][3][2].markers[0]
    origin = np.array([standing.pose.position.x - ORIGIN[0], 0, 0])
    assert to_world(origin, np.array([[at.x, at.y] for at in standing.points]))[:, 0] == pytest.approx(WALL_M, abs=0.6)
    strips = [message.data for _, _, message in written.messages(["/planner/debug/strip/compressed"])]
    assert (len(strips), simplejpeg.decode_jpeg(strips[0]).shape) == (15, (96, 384, 3))

    [checked] = replay(bag, "--no-video")["checkpoints"]
    assert checked["stops"]["obstacle"] and checked["obstacle_check"]["lidar"] == "/points"
    assert furthest(tmp_path) < WALL_M - 4


def test_a_lidar_that_is_mounted_nowhere_costs_only_itself_unless_it_was_named(replay, network, tmp_path):
    bag = write_bag(tmp_path / "bag", towards_a_wall(mounted=False))
    summary = replay(bag, "--no-video")
    assert (summary["checkpoints"][0]["stops"], summary["rules"]) == ({}, None)
    assert "does not join base_link and lidar" in summary["caveats"][-1]
    replay(bag, "--lidar", "/points", status=2)
