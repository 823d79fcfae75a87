"""Autoware's Trajectory: our plan as one, and its own as our route."""

import numpy as np

from emplan_ros.core.geometry import arc_lengths
from emplan_ros.core.plan import Plan
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.messages.basic import to_duration, to_header, to_pose
from emplan_ros.messages.factory import Factory, Message
from emplan_ros.planning.trajectory import densify
from emplan_ros.scoring.scene import DT

ROUTE_SPACING_M = 2.0


def to_trajectory(new: Factory, plan: Plan, vehicle: Vehicle) -> Message:
    points = [
        new(
            "autoware_planning_msgs/TrajectoryPoint",
            time_from_start=to_duration(new, index * DT),
            pose=to_pose(new, pose, plan.ego.z),
            longitudinal_velocity_mps=speed,
            acceleration_mps2=acceleration,
            heading_rate_rps=speed * curvature,
            front_wheel_angle_rad=np.arctan(vehicle.wheelbase * curvature),
        )
        for index, (pose, speed, acceleration, curvature) in enumerate(zip(*densify(plan), strict=True))
    ]
    header = to_header(new, plan.stamp_ns, plan.ego.frame_id)
    return new("autoware_planning_msgs/Trajectory", header=header, points=points)


def to_route(new: Factory, trajectory: Message) -> Message:
    """Its line, thinned out, since the planner reads it ten times a second. Its speeds and stops are dropped."""
    poses = [point.pose for point in trajectory.points]
    bins = arc_lengths(np.reshape([(each.position.x, each.position.y) for each in poses], (-1, 2))) // ROUTE_SPACING_M
    kept = [pose for index, pose in enumerate(poses) if index in (0, len(poses) - 1) or bins[index] != bins[index - 1]]
    stamped = [new("geometry_msgs/PoseStamped", header=trajectory.header, pose=pose) for pose in kept]
    return new("nav_msgs/Path", header=trajectory.header, poses=stamped)
