"""Autoware's Trajectory: our plan as one, and its own as our route."""

import numpy as np

from emplan_ros.control.speed_caps import Limit, Reference
from emplan_ros.control.trajectory import densify
from emplan_ros.core.geometry import Array, arc_lengths, project
from emplan_ros.core.plan import Plan
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.messages.basic import to_duration, to_header, to_pose
from emplan_ros.messages.factory import Factory, Message

ROUTE_SPACING_M = 2.0


def to_trajectory(
    new: Factory, plan: Plan, vehicle: Vehicle, route: Message | None, reference: Reference | None, limit: Limit
) -> Message:
    """`route` is what `to_route` last made, and gives the road's slope."""
    trajectory = densify(plan, reference, limit)
    along = arc_lengths(trajectory.poses)
    heights = plan.ego.z + _climbs(route, plan, along - along[trajectory.times == 0])
    points = [
        new(
            "autoware_planning_msgs/TrajectoryPoint",
            time_from_start=to_duration(new, time),
            pose=to_pose(new, pose, z),
            longitudinal_velocity_mps=speed,
            acceleration_mps2=acceleration,
            heading_rate_rps=speed * curvature,
            front_wheel_angle_rad=np.arctan(vehicle.wheelbase * curvature),
        )
        for time, pose, speed, acceleration, curvature, z in zip(*trajectory, heights, strict=True)
    ]
    header = to_header(new, plan.stamp_ns, plan.ego.frame_id)
    return new("autoware_planning_msgs/Trajectory", header=header, points=points)


def _climbs(route: Message | None, plan: Plan, ahead_m: Array) -> Array:
    """How far the road rises from the car. The controller takes the slope that it compensates from the points' z."""
    if route is None or len(route.poses) < 2 or route.header.frame_id != plan.ego.frame_id:
        return np.zeros_like(ahead_m)
    line = np.array([(each.pose.position.x, each.pose.position.y, each.pose.position.z) for each in route.poses])
    here, _ = project(line, plan.poses[0])
    heights = np.interp(here + np.append(0, ahead_m), arc_lengths(line), line[:, 2])
    return np.asarray(heights[1:] - heights[0])


def to_reference(trajectory: Message) -> Reference | None:
    """Its line and speeds, if it has a line."""
    rows = [(each.pose.position.x, each.pose.position.y, each.longitudinal_velocity_mps) for each in trajectory.points]
    table = np.reshape(rows, (-1, 3))
    return Reference(table[:, :2], table[:, 2]) if len(table) > 1 and np.isfinite(table[:, :2]).all() else None


def to_route(new: Factory, trajectory: Message) -> Message:
    """Its line, thinned out, since the planner reads it ten times a second."""
    poses = [point.pose for point in trajectory.points]
    bins = arc_lengths(np.reshape([(each.position.x, each.position.y) for each in poses], (-1, 2))) // ROUTE_SPACING_M
    kept = [pose for index, pose in enumerate(poses) if index in (0, len(poses) - 1) or bins[index] != bins[index - 1]]
    stamped = [new("geometry_msgs/PoseStamped", header=trajectory.header, pose=pose) for pose in kept]
    return new("nav_msgs/Path", header=trajectory.header, poses=stamped)
