"""The car and its plan, seen from behind and above. Only people see this view."""

import numpy as np

from emplan_ros.core.camera import Camera, level_rotation
from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate, to_world, wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sim.render.faces import MATERIAL, ground, placed
from emplan_ros.sim.render.figures import vehicle_faces
from emplan_ros.sim.render.look import Material
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.render.streets import PLAN_DEPTH
from emplan_ros.sim.state import Kind, State
from emplan_ros.sim.town import Town

# Level, with the horizon high in the picture, so that houses stand upright. It passes under the traffic lights.
CAMERA = Camera("chase", 768, 352, 480.0, 480.0, 383.5, 92.0, level_rotation(0), (-10.5, 0.0, 4.6))
SWING_S = 0.7  # how far the camera lags in a turn
CAR_HEIGHT_M, RIBBON_WIDTH_M = 1.7, 1.5


class ChaseView:
    def __init__(self, town: Town, vehicle: Vehicle) -> None:
        self._renderer, self._vehicle = Renderer(town, (CAMERA,)), vehicle
        self._heading, self._time = 0.0, -np.inf

    def render(self, state: State, look_seed: int, plan: Array | None) -> Array:
        """RGB, with the [N, 3] map-frame poses of `plan` on the road."""
        ego, vehicle = state.ego, self._vehicle
        self._heading += wrap(ego.heading - self._heading) * (1 - np.exp((self._time - state.time) / SWING_S))
        self._time = state.time
        model = vehicle_faces(
            Kind.CAR, vehicle.length, vehicle.width, CAR_HEIGHT_M, ego.acceleration < -0.5 or ego.speed < 0.1
        )
        car = placed(model, to_world(state.pose, np.array([[vehicle.axle_to_centre, 0, 0]])))
        car[car[:, MATERIAL] == Material.PAINT, MATERIAL] = Material.EGO
        extras = [car] if plan is None else [car, _ribbon(plan, vehicle.front)]
        return self._renderer.render(state, look_seed, np.array([ego.x, ego.y, self._heading]), extras)[0]


def _ribbon(plan: Array, front_m: float) -> Array:
    """It ends where the front bumper will be."""
    path = np.vstack([plan, to_world(plan[-1], np.array([front_m, 0, 0]))])
    arcs = arc_lengths(path)
    poses = interpolate(np.linspace(0, arcs[-1], 24), arcs, path)
    across = rotate(np.array([0, RIBBON_WIDTH_M / 2]), poses[:, 2])
    left, right = poses[:, :2] + across, poses[:, :2] - across
    return ground(np.stack([right[:-1], right[1:], left[1:], left[:-1]], 1), Material.PLAN, PLAN_DEPTH)
