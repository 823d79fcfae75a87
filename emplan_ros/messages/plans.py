"""A plan as nav_msgs/Path and as emplan_ros/Plan, and back."""

import math

import numpy as np

from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array, to_local, to_world
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.core.plan import HEADS, PLAN_TIMES, WAYPOINTS, Candidates, Plan
from emplan_ros.core.stamps import stamp_ns
from emplan_ros.messages.basic import to_duration, to_header, to_pose
from emplan_ros.messages.factory import Factory, Message

BEST_FEW = 4


def best_candidates(plan: Plan, count: int) -> list[int]:
    """The index of the chosen candidate, then those of the next best."""
    ranked = (-plan.candidates.rewards).argsort(kind="stable")[:count].tolist()
    return [plan.chosen, *(index for index in ranked if index != plan.chosen)][: len(ranked)]


def to_plan_path(new: Factory, plan: Plan) -> Message:
    """The header has the image's stamp, and each pose the time at which the car should be there."""
    frame_id, z = plan.ego.frame_id, plan.ego.z
    headers = [to_header(new, plan.stamp_ns + round(time * 1e9), frame_id) for time in PLAN_TIMES.tolist()]
    poses = [
        new("geometry_msgs/PoseStamped", header=header, pose=to_pose(new, pose, z))
        for header, pose in zip(headers, plan.poses, strict=True)
    ]
    return new("nav_msgs/Path", header=headers[0], poses=poses)


def to_plan(new: Factory, plan: Plan) -> Message:
    z = plan.ego.z
    waypoints = [
        new("emplan_ros/Waypoint", time_from_start=to_duration(new, time), pose=to_pose(new, pose, z), speed=speed)
        for time, pose, speed in zip(PLAN_TIMES.tolist(), plan.poses, plan.speeds.tolist(), strict=True)
    ]
    best = best_candidates(plan, BEST_FEW)
    candidates = [
        new(
            "emplan_ros/Candidate",
            poses=[to_pose(new, pose, z) for pose in poses],
            scores=_to_scores(new, plan.candidates.scores[index]),
            reward=float(plan.candidates.rewards[index]),
        )
        for index, poses in zip(best, to_world(plan.ego.pose, plan.candidates.poses[best]), strict=True)
    ]
    return new(
        "emplan_ros/Plan",
        header=to_header(new, plan.stamp_ns, plan.ego.frame_id),
        waypoints=waypoints,
        stop=plan.stop,
        faults=[
            new("emplan_ros/Fault", code=str(each.code), source=each.source, text=each.text) for each in plan.faults
        ],
        command=new("emplan_ros/Command", value=int(plan.command)),
        scores=candidates[0].scores if candidates else _to_scores(new, np.full(len(HEADS), np.nan)),
        candidates=candidates,
    )


def from_plan(message: Message) -> Plan:
    """The inverse of `to_plan`. The message holds only the best candidates, and of the car's motion only its speed."""
    poses = np.array([_planar(waypoint.pose) for waypoint in message.waypoints])
    speeds = np.array([waypoint.speed for waypoint in message.waypoints])
    z = message.waypoints[0].pose.position.z
    ego = EgoState(poses[0], np.array([speeds[0], 0.0]), np.zeros(2), message.header.frame_id, z)
    best = message.candidates
    candidates = Candidates(
        to_local(ego.pose, np.reshape([[_planar(pose) for pose in each.poses] for each in best], (-1, WAYPOINTS, 3))),
        np.reshape([[getattr(each.scores, head) for head in HEADS] for each in best], (-1, len(HEADS))),
        np.array([each.reward for each in best]),
    )
    value = message.command.value  # another publisher may leave it at its default, which is no command
    command = Command(value) if value in list(Command) else Command.UNKNOWN
    return Plan(stamp_ns(message), ego, command, poses, speeds, candidates, 0, _faults(message))


def _faults(plan: Message) -> tuple[Fault, ...]:
    """Another publisher may give only the words."""
    faults = [Fault(Code.named(each.code), each.source, each.text) for each in plan.faults]
    return tuple(faults or ([Fault(Code.OTHER, "", plan.stop)] if plan.stop else []))


def _to_scores(new: Factory, scores: Array) -> Message:
    return new("emplan_ros/Scores", **dict(zip(HEADS, scores.tolist(), strict=True)))


def _planar(pose: Message) -> tuple[float, float, float]:
    return pose.position.x, pose.position.y, 2 * math.atan2(pose.orientation.z, pose.orientation.w)
