"""The files of NAVSIM v2's second stage, and of its private split, read as short logs."""

from pathlib import Path
from typing import Any

import numpy as np

from emplan_ros.logs.navsim.log import CAMERAS, KIND_NAMES, Log, finite, reading
from emplan_ros.logs.navsim.pickles import load_plain

FUTURE_FRAMES_V2 = 8
_RED = 2  # of nuPlan's TrafficLightStatusType
_PRIVATE_FRAMES = 5


def read_follow_up(path: Path) -> tuple[Log, int]:
    """A rendered scene, and the index of its current frame."""
    scene = load_plain(path, inert=("nuplan.", "shapely."))
    with reading(path):
        about, past, tracks = scene["scene_metadata"], scene["frames"], scene["extended_detections_tracks"]
        if len(tracks) < FUTURE_FRAMES_V2:
            raise ValueError(f"it has {len(tracks)} future frames, and needs {FUTURE_FRAMES_V2}")
        lights = [*(scene.get("extended_traffic_light_data") or []), *[None] * FUTURE_FRAMES_V2]
        frames = [_past_frame(frame, about["map_name"]) for frame in past]
        frames[-1]["token"] = about["initial_token"]
        frames += map(_future_frame, tracks[:FUTURE_FRAMES_V2], lights)
        # The future's objects are in the map's frame already, which an ego pose of zeros says.
        poses = [*(frame["ego_status"]["ego_pose"] for frame in past), *np.zeros((FUTURE_FRAMES_V2, 3))]
        log = Log(path, frames, str(about["log_name"]), finite(poses, "an ego pose").reshape(-1, 3))
    return log, len(past) - 1


def read_private(path: Path, grouped: bool) -> list[Log]:
    """The private split's runs of five frames. Stage one has all of its own in one file, to be `grouped`."""
    frames = load_plain(path)
    with reading(path):
        runs: dict[str, list[Any]] = {}
        for frame in sorted(frames, key=lambda frame: frame["frame_idx"]) if grouped else frames:
            runs.setdefault(frame["scene_token"] if grouped else "", []).append(frame)
        return [Log(path, run, str(run[0]["log_name"])) for run in runs.values() if len(run) == _PRIVATE_FRAMES]


def _past_frame(frame: dict[str, Any], location: str) -> dict[str, Any]:
    ego, seen, cameras = frame["ego_status"], frame["annotations"], frame["camera_dict"]
    return {
        **frame,
        "map_location": location,
        "driving_command": ego["driving_command"],
        "ego_dynamic_state": [*ego["ego_velocity"], *ego["ego_acceleration"]],
        "cams": {name: cameras.get(name.lower(), {}) for name in CAMERAS},
        "anns": {
            "gt_boxes": seen["boxes"],
            "gt_names": seen["names"],
            "gt_velocity_3d": seen["velocity_3d"],
            "track_tokens": seen["track_tokens"],
        },
    }


def _future_frame(tracks: Any, lights: Any) -> dict[str, Any]:
    things = tracks.tracked_objects.tracked_objects
    boxes = [thing._box for thing in things]
    velocities = [getattr(thing, "_velocity", None) for thing in things]
    return {
        "token": "",
        "traffic_lights": [
            (light.lane_connector_id, light.status.arguments[0] == _RED)
            for light in (lights.traffic_lights if lights else ())
        ],
        "anns": {
            "gt_boxes": [
                (box._center.x, box._center.y, 0, box._length, box._width, 0, box._center.heading) for box in boxes
            ],
            "gt_names": [KIND_NAMES[thing._tracked_object_type.arguments[0]] for thing in things],
            "gt_velocity_3d": [(each._x, each._y, 0) if each else (0, 0, 0) for each in velocities],
            "track_tokens": [thing._metadata.track_token for thing in things],
        },
    }
