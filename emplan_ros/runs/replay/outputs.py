"""The files that grow with each plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.core.tables import table_writer
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.basic import to_header, to_path, to_pose, to_tf
from emplan_ros.messages.factory import bag_factory
from emplan_ros.messages.markers import to_markers
from emplan_ros.messages.obstacles import to_obstacle_markers
from emplan_ros.messages.plans import to_plan, to_plan_path
from emplan_ros.reports.moment import Rows


@contextmanager
def plans_writer(stem: Path) -> Iterator[Callable[[Plan, int, Array, bytes, Rows], None]]:
    """Yield `write(plan, arrival_ns, driven poses, JPEG strip, obstacles)`, which adds to STEM.csv and STEM.mcap."""
    new, obstacles_shown = bag_factory(typestore()), False

    def write(plan: Plan, arrival_ns: int, driven: Array, jpeg: bytes, obstacles: Rows) -> None:
        nonlocal obstacles_shown
        rows = np.column_stack([PLAN_TIMES, plan.poses, plan.speeds]).round(6).tolist()
        add_rows([plan.stamp_ns, *row] for row in rows)
        ego, known = plan.ego, driven[np.isfinite(driven).all(1)]
        # A frame of our own, for a viewer to follow: base_link has a parent already when the bag plays beside this.
        car = to_tf(new, plan.stamp_ns, ego.frame_id, "replay_car", to_pose(new, ego.pose, ego.z))
        bag.write("/tf", arrival_ns, car)
        bag.write("/planner/output/path", arrival_ns, to_plan_path(new, plan))
        bag.write("/planner/output/plan", arrival_ns, to_plan(new, plan))
        bag.write("/planner/debug/markers", arrival_ns, to_markers(new, plan))
        bag.write("/planner/debug/driven", arrival_ns, to_path(new, plan.stamp_ns, ego.frame_id, known, ego.z))
        if jpeg:
            header, data = to_header(new, plan.stamp_ns, "replay_car"), np.frombuffer(jpeg, np.uint8)
            strip = new("sensor_msgs/CompressedImage", header=header, format="jpeg", data=data)
            bag.write("/planner/debug/strip/compressed", arrival_ns, strip)
        if obstacles or obstacles_shown:
            bag.write("/planner/debug/obstacles", arrival_ns, to_obstacle_markers(new, plan, np.array(obstacles)))
            obstacles_shown = bool(obstacles)

    columns = ("stamp_ns", "t", "x", "y", "yaw", "speed")
    with (
        table_writer(stem.with_suffix(".csv"), columns) as add_rows,
        TemporaryDirectory(prefix=".partial-", dir=stem.parent) as scratch,
    ):
        with BagWriter(Path(scratch, stem.name)) as bag:
            yield write
        Path(scratch, stem.name, f"{stem.name}.mcap").replace(stem.with_suffix(".mcap"))
