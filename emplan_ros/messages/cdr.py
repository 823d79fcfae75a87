"""A plan's messages, already serialised. Through objects they take longer than a GPU takes to plan."""

import math
import struct
from collections.abc import Sequence
from itertools import chain

import numpy as np

from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.plan import HEADS, PLAN_TIMES, WAYPOINTS, Plan
from emplan_ros.core.stamps import SECOND
from emplan_ros.messages.markers import DELETE, Shape
from emplan_ros.messages.plans import BEST_FEW, best_candidates

_LITTLE_ENDIAN = b"\x00\x01\x00\x00"
_TIMES_NS = [round(time * SECOND) for time in PLAN_TIMES.tolist()]


class _Cdr(bytearray):
    def put(self, size: int, layout: str, *values: object) -> None:
        """Values that begin at a multiple of `size`."""
        self += struct.pack(f"<{-len(self) % size}x{layout}", *values)

    def text(self, text: str) -> None:
        encoded = text.encode()
        self.put(4, f"I{len(encoded) + 1}s", len(encoded) + 1, encoded)

    def header(self, stamp_ns: int, frame_id: str) -> None:
        self.put(4, "iI", *divmod(stamp_ns, SECOND))
        self.text(frame_id)


def plan_cdr(plan: Plan) -> bytes:
    """What `to_plan` makes."""
    cdr, ego, best = _Cdr(), plan.ego, best_candidates(plan, BEST_FEW)
    cdr.header(plan.stamp_ns, ego.frame_id)
    cdr.put(4, "I", len(plan.poses))
    for time_ns, pose, speed in zip(_TIMES_NS, _spatial(plan.poses, ego.z), plan.speeds.tolist(), strict=True):
        cdr.put(4, "iI", *divmod(time_ns, SECOND))
        cdr.put(8, "8d", *pose, speed)
    cdr.text(plan.stop)
    cdr.put(4, "I", len(plan.faults))
    for fault in plan.faults:
        for text in (fault.code.value, fault.source, fault.text):
            cdr.text(text)
    cdr.put(1, "B", plan.command)
    scores, rewards = plan.candidates.scores[best].tolist(), plan.candidates.rewards[best].tolist()
    cdr.put(4, "6fI", *(scores[0] if best else [np.nan] * len(HEADS)), len(best))
    for path, own_scores, reward in zip(to_world(ego.pose, plan.candidates.poses[best]), scores, rewards, strict=True):
        cdr.put(4, "I", WAYPOINTS)
        cdr.put(8, f"{7 * WAYPOINTS}d7f", *chain(*_spatial(path, ego.z)), *own_scores, reward)
    return _LITTLE_ENDIAN + cdr


def plan_path_cdr(plan: Plan, poses: Array | None = None) -> bytes:
    """What `to_plan_path` makes, of the plan's poses or of others at its first times."""
    cdr, frame_id, poses = _Cdr(), plan.ego.frame_id, plan.poses if poses is None else poses
    cdr.header(plan.stamp_ns, frame_id)
    cdr.put(4, "I", len(poses))
    for time_ns, pose in zip(_TIMES_NS, _spatial(poses, plan.ego.z), strict=False):
        cdr.header(plan.stamp_ns + time_ns, frame_id)
        cdr.put(8, "7d", *pose)
    return _LITTLE_ENDIAN + cdr


def markers_cdr(plan: Plan, shapes: Sequence[Shape]) -> bytes:
    """What `to_markers` makes of shapes."""
    cdr, header, (x, y, heading) = _Cdr(), _Cdr(), plan.ego.pose.tolist()
    header.header(plan.stamp_ns, plan.ego.frame_id)
    turn = 0, 0, math.sin(heading / 2), math.cos(heading / 2)
    cdr.put(4, "I", len(shapes))
    for namespace, number, kind, lift, rgb, scale, points, text in shapes:
        cdr.put(4, f"{len(header)}s", header)
        cdr.text(namespace)
        cdr.put(4, "3i", number, kind, 0 if kind else DELETE)
        looks = (x, y, plan.ego.z + lift, *turn, *scale, *rgb, 1) if kind else (*[0] * 6, 1, *[0] * 7)
        cdr.put(8, "10d4f12xI", *looks, len(points))  # with no lifetime, and not locked to its frame
        if len(points):
            cdr.put(8, "dd8x" * len(points), *points.ravel().tolist())
        cdr.put(4, "4xI12xI4xI12x", 1, 1, 1)  # no colours and no texture; an empty string has a length of 1
        cdr.text(text)
        cdr.put(4, "I4xI9x", 1, 1)  # no mesh
    return _LITTLE_ENDIAN + cdr


def _spatial(poses: Array, z: float) -> list[tuple[float, ...]]:
    """The positions and quaternions of [N, 3] planar poses."""
    return [(x, y, z, 0.0, 0.0, math.sin(heading / 2), math.cos(heading / 2)) for x, y, heading in poses.tolist()]
