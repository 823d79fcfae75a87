"""The files that grow with each plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.core.tables import table_writer
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.basic import to_header, to_pose, to_tf
from emplan_ros.messages.cdr import markers_cdr, plan_cdr, plan_path_cdr
from emplan_ros.messages.factory import bag_factory
from emplan_ros.messages.markers import Shape, obstacle_shapes, plan_shapes
from emplan_ros.reports.moment import Rows


@contextmanager
def plans_writer(stem: Path) -> Iterator[Callable[[Plan, int, Array, bytes, Rows], None]]:
    """Yield `write(plan, arrival_ns, driven poses, JPEG strip, obstacles)`, which adds to STEM.csv and STEM.mcap."""
    new, shown = bag_factory(typestore()), set[tuple[str, int]]()

    def draw(topic: str, arrival_ns: int, plan: Plan, shapes: list[Shape]) -> None:
        """A marker is removed once, and not again with every plan."""
        if shapes := [each for each in shapes if each.kind or each[:2] in shown]:
            bag.write_cdr(topic, "visualization_msgs/msg/MarkerArray", arrival_ns, markers_cdr(plan, shapes))
        for each in shapes:
            (shown.add if each.kind else shown.remove)(each[:2])

    def write(plan: Plan, arrival_ns: int, driven: Array, jpeg: bytes, obstacles: Rows) -> None:
        rows = np.column_stack([PLAN_TIMES, plan.poses, plan.speeds]).round(6).tolist()
        add_rows([plan.stamp_ns, *row] for row in rows)
        ego, known = plan.ego, driven[np.isfinite(driven[:, 0])]
        # A frame of our own, for a viewer to follow: base_link has a parent already when the bag plays beside this.
        car = to_tf(new, plan.stamp_ns, ego.frame_id, "replay_car", to_pose(new, ego.pose, ego.z))
        bag.write("/tf", arrival_ns, car)
        bag.write_cdr("/planner/output/path", "nav_msgs/msg/Path", arrival_ns, plan_path_cdr(plan))
        bag.write_cdr("/planner/output/plan", "emplan_ros/msg/Plan", arrival_ns, plan_cdr(plan))
        bag.write_cdr("/planner/debug/driven", "nav_msgs/msg/Path", arrival_ns, plan_path_cdr(plan, known))
        draw("/planner/debug/markers", arrival_ns, plan, plan_shapes(plan))
        if obstacles or not shown.isdisjoint([("standing", 0), ("moving", 0)]):
            draw("/planner/debug/obstacles", arrival_ns, plan, obstacle_shapes(np.reshape(obstacles, (-1, 6))))
        if jpeg:
            header, data = to_header(new, plan.stamp_ns, "replay_car"), np.frombuffer(jpeg, np.uint8)
            strip = new("sensor_msgs/CompressedImage", header=header, format="jpeg", data=data)
            bag.write("/planner/debug/strip/compressed", arrival_ns, strip)

    columns = ("stamp_ns", "t", "x", "y", "yaw", "speed")
    with (
        TemporaryDirectory(prefix=".partial-", dir=stem.parent) as scratch,
        table_writer(stem.with_suffix(".csv"), columns) as add_rows,
        atomic_path(stem.with_suffix(".mcap")) as partial,
    ):
        with BagWriter(Path(scratch, stem.name)) as bag:
            yield write
        Path(scratch, stem.name, f"{stem.name}.mcap").replace(partial)
