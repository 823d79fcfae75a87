"""What must be true of the weights, the sensors and the site before plans may steer a real vehicle."""

import math

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.pace import HARD_BRAKING
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.safety.obstacle_check import REACTION_S
from emplan_ros.policy.fitness import Fitness
from emplan_ros.sensors.coverage import Coverage

VIEW_TOLERANCE = 0.05


def require_safeguards(weights: str, *, judges_safety: bool, lidar: bool, runs_red_lights: bool) -> None:
    """Something must be able to stop the car for a collision, and for a red light."""
    if not (judges_safety or lidar):
        raise InputError(
            f"The weights {weights} cannot tell an unsafe plan, so nothing would stop the car before a collision. "
            "Give a LiDAR with `points`, or train them on bags that have one."
        )
    if runs_red_lights:
        raise InputError(
            f"The weights {weights} see no traffic lights or signs, and would drive through a red light. "
            "Set `ignore_traffic_lights` only if the site has none, or something else stops the car at them."
        )


def narrowed_view(coverage: Coverage | None, fitness: Fitness | None) -> Fault | None:
    """A test with three cameras says nothing about driving with one."""
    tested = fitness.held_out.view if fitness and fitness.held_out and fitness.held_out.real else 0.0
    if not coverage or coverage.view >= tested - VIEW_TOLERANCE:
        return None
    cause = f"the cameras cover {coverage.view:.0%} of the model's view, and the weights were tested with {tested:.0%}"
    cure = "add the missing cameras, or run `emplan evaluate` on drives with these"
    return Fault(Code.CALIBRATION, ", ".join(coverage.shares), f"{cause}; {cure}")


def stoppable_speed(range_m: float, vehicle: Vehicle) -> float:
    """From which the vehicle can stop for what comes into a LiDAR's range."""
    reaction_s, room_m = REACTION_S + vehicle.actuator_delay, max(range_m - vehicle.front, 0)
    return HARD_BRAKING * (math.sqrt(reaction_s**2 + 2 * room_m / HARD_BRAKING) - reaction_s)
