"""A plan and its candidates, for RViz."""

import numpy as np

from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.plan import Plan
from emplan_ros.messages.basic import to_duration, to_header, to_point, to_pose
from emplan_ros.messages.factory import Factory, Message
from emplan_ros.messages.plans import best_candidates

LINE_STRIP, TEXT_VIEW_FACING = 4, 9
DELETE = 2
SHOWN = 24
# Viridis, by how far a candidate's reward lies below the best.
SHORTFALLS = (0.0, 0.25, 0.5, 1.0, 2.0)
COLOURS = np.array([[0.99, 0.91, 0.14], [0.37, 0.79, 0.38], [0.13, 0.57, 0.55], [0.23, 0.32, 0.55], [0.27, 0.0, 0.33]])
DRIVING, STOPPING, VETOED = (1.0, 1.0, 1.0), (1.0, 0.15, 0.1), (1.0, 0.45, 0.0)


def to_markers(new: Factory, plan: Plan) -> Message:
    """Points are relative to the car, whose pose places the marker: RViz draws in float32, too coarse for UTM."""
    header = to_header(new, plan.stamp_ns, plan.ego.frame_id)

    def marker(namespace: str, number: int, kind: int, lift: float, rgb: Array, **fields: object) -> Message:
        red, green, blue = rgb.tolist()
        return new(
            "visualization_msgs/Marker",
            header=header,
            ns=namespace,
            id=number,
            type=kind,
            pose=to_pose(new, plan.ego.pose, plan.ego.z + lift),
            color=new("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=1.0),
            **fields,
        )

    def line(namespace: str, number: int, poses: Array, width: float, lift: float, rgb: Array) -> Message:
        points = [to_point(new, x, y) for x, y in [(0.0, 0.0), *poses[:, :2].tolist()]]
        scale = new("geometry_msgs/Vector3", x=width)
        return marker(namespace, number, LINE_STRIP, lift, rgb, points=points, scale=scale)

    def removed(namespace: str, number: int) -> Message:
        return new("visualization_msgs/Marker", header=header, ns=namespace, id=number, action=DELETE)

    colour = np.array(STOPPING if plan.stop else DRIVING)
    markers = [line("plan", 0, to_local(plan.ego.pose, plan.poses[1:]), 0.3, 0.3, colour)]
    if plan.stop:
        scale = new("geometry_msgs/Vector3", z=0.8)
        text = "\n".join(f"{fault.code}: {fault.source or fault.text}" for fault in plan.faults)
        markers.append(marker("stop", 0, TEXT_VIEW_FACING, 3.0, colour, text=text, scale=scale))
    else:
        markers.append(removed("stop", 0))
    rewards = plan.candidates.rewards
    shown = [index for index in best_candidates(plan, SHOWN) if np.isfinite(rewards[index])]
    for rank, index in enumerate(shown):
        rgb = np.array([np.interp(rewards[shown].max() - rewards[index], SHORTFALLS, each) for each in COLOURS.T])
        markers.append(line("candidates", rank, plan.candidates.poses[index], 0.1, 0.1 * (1 - rank / SHOWN), rgb))
    markers += [removed("candidates", rank) for rank in range(len(shown), SHOWN)]
    vetoed = plan.vetoed[:SHOWN]
    markers += [line("vetoed", rank, poses, 0.06, 0.0, np.array(VETOED)) for rank, poses in enumerate(vetoed)]
    markers += [removed("vetoed", rank) for rank in range(len(vetoed), SHOWN)]
    return new("visualization_msgs/MarkerArray", markers=markers)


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
