"""A plan and its candidates, for RViz."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array, box_corners, to_local
from emplan_ros.core.plan import Plan
from emplan_ros.messages.basic import to_duration, to_header, to_point, to_pose
from emplan_ros.messages.factory import Factory, Message
from emplan_ros.messages.plans import best_candidates

LINE_STRIP, LINE_LIST, TEXT_VIEW_FACING = 4, 5, 9
DELETE = 2
SHOWN = 24
# Viridis, by how far a candidate's reward lies below the best.
SHORTFALLS = (0.0, 0.25, 0.5, 1.0, 2.0)
COLOURS = np.array([[0.99, 0.91, 0.14], [0.37, 0.79, 0.38], [0.13, 0.57, 0.55], [0.23, 0.32, 0.55], [0.27, 0.0, 0.33]])
DRIVING, STOPPING, VETOED = (1.0, 1.0, 1.0), (1.0, 0.15, 0.1), (1.0, 0.45, 0.0)
STANDING, MOVING = (0.92, 0.82, 0.35), (0.75, 0.71, 0.92)
_LIFTS = [0.1 * (1 - rank / SHOWN) for rank in range(SHOWN)]  # so that the better lies on top


class Shape(NamedTuple):
    """A marker, in the frame of the car at a plan's stamp. With only a name and a number, it removes one."""

    namespace: str
    number: int
    kind: int = 0
    lift: float = 0.0
    rgb: Sequence[float] = ()
    scale: tuple[float, float, float] = (0.0, 0.0, 0.0)
    points: Array = np.empty((0, 2))
    text: str = ""


_REMOVED = {name: [Shape(name, rank) for rank in range(SHOWN)] for name in ("candidates", "vetoed")}


def plan_shapes(plan: Plan) -> list[Shape]:
    def lines(name: str, paths: Array, width: float, lifts: Iterable[float], colours: Iterable[Any]) -> list[Shape]:
        points = np.zeros((len(paths), paths.shape[1] + 1, 2))
        points[:, 1:] = paths[..., :2]
        return [
            Shape(name, rank, LINE_STRIP, lift, rgb, (width, 0.0, 0.0), each)
            for rank, (each, lift, rgb) in enumerate(zip(points, lifts, colours, strict=False))
        ]

    colour = STOPPING if plan.faults else DRIVING
    shapes = lines("plan", to_local(plan.ego.pose, plan.poses[None, 1:]), 0.3, [0.3], [colour])
    if plan.faults:
        text = "\n".join(f"{fault.code}: {fault.source or fault.text}" for fault in plan.faults)
        shapes.append(Shape("stop", 0, TEXT_VIEW_FACING, 3.0, colour, (0.0, 0.0, 0.8), text=text))
    else:
        shapes.append(Shape("stop", 0))
    best = np.array(best_candidates(plan, SHOWN), int)
    best = best[np.isfinite(plan.candidates.rewards[best])]
    shortfalls = plan.candidates.rewards[best].max(initial=-np.inf) - plan.candidates.rewards[best]
    colours = np.transpose([np.interp(shortfalls, SHORTFALLS, each) for each in COLOURS.T]).tolist()
    shapes += (
        lines("candidates", plan.candidates.poses[best], 0.1, _LIFTS, colours) + _REMOVED["candidates"][len(best) :]
    )
    vetoed = plan.vetoed[:SHOWN]
    return shapes + lines("vetoed", vetoed, 0.06, repeat(0.0), repeat(VETOED)) + _REMOVED["vetoed"][len(vetoed) :]


def obstacle_shapes(boxes: Array) -> list[Shape]:
    """The outlines of [N, 6] boxes: x, y, heading, length, width, and 1 for one that moves."""
    shapes = []
    for moves, (name, rgb) in enumerate((("standing", STANDING), ("moving", MOVING))):
        some = boxes[boxes[:, 5] == moves]
        corners, walls = box_corners(some[:, :3], some[:, 3:5]), some[:, 4] == 0
        ends = corners[walls, :2], corners[~walls][:, [0, 1, 1, 2, 2, 3, 3, 0]]
        points = np.concatenate([each.reshape(-1, 2) for each in ends])
        shapes.append(Shape(name, 0, LINE_LIST, 0.2, rgb, (0.15, 0.0, 0.0), points) if len(some) else Shape(name, 0))
    return shapes


def to_markers(new: Factory, plan: Plan) -> Message:
    """Points are relative to the car, whose pose places the marker: RViz draws in float32, too coarse for UTM."""
    header = to_header(new, plan.stamp_ns, plan.ego.frame_id)

    def marker(shape: Shape) -> Message:
        named = partial(new, "visualization_msgs/Marker", header=header, ns=shape.namespace, id=shape.number)
        if not shape.kind:
            return named(action=DELETE)
        return named(
            type=shape.kind,
            pose=to_pose(new, plan.ego.pose, plan.ego.z + shape.lift),
            scale=new("geometry_msgs/Vector3", **dict(zip("xyz", shape.scale, strict=True))),
            color=new("std_msgs/ColorRGBA", **dict(zip("rgba", (*shape.rgb, 1.0), strict=True))),
            points=[to_point(new, x, y) for x, y in shape.points.tolist()],
            text=shape.text,
        )

    return new("visualization_msgs/MarkerArray", markers=list(map(marker, plan_shapes(plan))))


def to_caption_markers(new: Factory, frame_id: str, text: str) -> Message:
    """Text that rides behind the car, clear of the plan. It lasts a second, in case its node dies."""
    marker = new(
        "visualization_msgs/Marker",
        header=to_header(new, 0, frame_id),
        ns="caption",
        type=TEXT_VIEW_FACING,
        pose=to_pose(new, np.array([-7.0, 0.0, 0.0]), 1.0),
        scale=new("geometry_msgs/Vector3", z=0.9),
        color=new("std_msgs/ColorRGBA", r=1.0, g=0.85, b=0.4, a=1.0),
        lifetime=to_duration(new, 1.0),
        frame_locked=True,
        text=text,
    )
    return new("visualization_msgs/MarkerArray", markers=[marker])
