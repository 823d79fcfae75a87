"""The files that grow with each plan. Each appears once its block has succeeded."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import PLAN_TIMES, Plan
from emplan_ros.logs.bags.types import typestore
from emplan_ros.logs.bags.writer import BagWriter
from emplan_ros.messages.basic import to_path, to_pose, to_tf
from emplan_ros.messages.factory import bag_factory
from emplan_ros.messages.markers import to_markers
from emplan_ros.messages.plans import to_plan, to_plan_path
from emplan_ros.reports.replay_pictures import Shown, video_frame
from emplan_ros.reports.video import video_writer


@contextmanager
def table_writer(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(columns)
        yield table


@contextmanager
def plans_writer(stem: Path) -> Iterator[Callable[[Plan, int, Array], None]]:
    """Yield `write(plan, arrival_ns, driven poses)`, which adds to STEM.csv and STEM.mcap."""
    new = bag_factory(typestore())

    def write(plan: Plan, arrival_ns: int, driven: Array) -> None:
        rows = np.column_stack([PLAN_TIMES, plan.poses, plan.speeds]).round(6).tolist()
        table.writerows([plan.stamp_ns, *row] for row in rows)
        ego, known = plan.ego, driven[np.isfinite(driven).all(1)]
        # A frame of our own, for a viewer to follow: base_link has a parent already when the bag plays beside this.
        car = to_tf(new, plan.stamp_ns, ego.frame_id, "replay_car", to_pose(new, ego.pose, ego.z))
        bag.write("/tf", arrival_ns, car)
        bag.write("/planner/output/path", arrival_ns, to_plan_path(new, plan))
        bag.write("/planner/output/plan", arrival_ns, to_plan(new, plan))
        bag.write("/planner/debug/markers", arrival_ns, to_markers(new, plan))
        bag.write("/planner/debug/driven", arrival_ns, to_path(new, plan.stamp_ns, ego.frame_id, known, ego.z))

    columns = ("stamp_ns", "t", "x", "y", "yaw", "speed")
    with (
        table_writer(stem.with_suffix(".csv"), columns) as table,
        TemporaryDirectory(prefix=".partial-", dir=stem.parent) as scratch,
    ):
        with BagWriter(Path(scratch, stem.name)) as bag:
            yield write
        Path(scratch, stem.name, f"{stem.name}.mcap").replace(stem.with_suffix(".mcap"))


@contextmanager
def film_writer(path: Path) -> Iterator[Callable[[Shown], None]]:
    start = None

    def write(moment: Shown) -> None:
        nonlocal start
        start = moment.second if start is None else start
        encode(video_frame(moment), moment.second - start)

    with video_writer(path) as encode:
        yield write
