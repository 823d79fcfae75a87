"""How well a vehicle's cameras stand in for those that a policy was trained with."""

from dataclasses import dataclass

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig

_ROAD_HALF_ANGLE = np.radians(15)
_ROAD_DEPRESSION = np.radians(10)  # from a car's roof, the road from 10 m on
_ROAD_NEEDED = 0.95


@dataclass(frozen=True)
class Coverage:
    view: float  # the share of the strip that some camera sees; the rest is black
    panels: tuple[float, ...]  # the same, of each of the rig's panels
    shares: dict[str, float]  # of the strip, by camera
    front: str  # the camera that sees most of the road ahead
    height_m: float  # of that camera above the road
    trained_height_m: float

    def __str__(self) -> str:
        unused = "".join(f"; {name} adds nothing and is ignored" for name, share in self.shares.items() if not share)
        return (
            f"the cameras cover {self.view:.0%} of the model's view, from {self.height_m:.2f} m above the road "
            f"({self.height_m - self.trained_height_m:+.2f} m from the training rig){unused}"
        )


def measure_coverage(
    rig: Rig, cameras: tuple[Camera, ...], rays: Array, panels: Array, owners: Array, road_z: float
) -> Coverage:
    """Refuses cameras that miss the road ahead. `rays`, `panels` and `owners` are as sensors/table.py gives them."""
    x, y, z = np.moveaxis(rays, -1, 0)
    road = owners[(np.abs(y) < np.tan(_ROAD_HALF_ANGLE) * x) & (z < 0) & (z > -np.sin(_ROAD_DEPRESSION))]
    road_ahead = float(np.mean(road >= 0)) if len(road) else 0.0
    if road_ahead < _ROAD_NEEDED:
        text = (
            f"only {road_ahead:.0%} of the road ahead is in view; "
            "add a camera that looks forward, or correct the calibration"
        )
        raise FaultError(Fault(Code.CALIBRATION, ", ".join(camera.name for camera in cameras), text))
    front = cameras[np.bincount(road[road >= 0]).argmax()]
    trained = max(rig.cameras, key=lambda camera: camera.ego_from_optical[0, 2])
    return Coverage(
        view=float(np.mean(owners >= 0)),
        panels=tuple(float(np.mean(owners[:, panels == index] >= 0)) for index in range(len(rig.panels))),
        shares={camera.name: float(np.mean(owners == index)) for index, camera in enumerate(cameras)},
        front=front.name,
        height_m=front.position[2] - road_z,
        trained_height_m=trained.position[2] - rig.road_z,
    )
