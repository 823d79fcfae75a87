import numpy as np
import pytest

from emplan_ros.behavior.cloud import REACH_M
from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.measurements import BANDS_M, lane_ranges, measure, measurement_size
from emplan_ros.core.decision import gaps_to_change
from emplan_ros.core.observation import Command
from emplan_ros.core.percept import ROUTE_STATIONS_M, Percept, percept_status
from emplan_ros.core.vehicle import Vehicle

LEFT, OWN, RIGHT = (int(np.flatnonzero(offset == BANDS_M)[0]) for offset in (3.5, 0, -3.5))
CONFIG = BehaviorConfig(lane_ranges=True, planner_speeds=True)


def on_bend(along, left, radius):
    return 1j * radius + (left - radius) * 1j * np.exp(1j * np.asarray(along) / radius)


def percept(things, radius=1e6, ages=(0.0, 0.5), start=-np.inf):
    """Things are (along, left, height, speed) at the stamp. The route begins at `start`."""
    along, left, height, speed = np.reshape(things, (-1, 4)).T
    points = (on_bend(along - speed * age, left, radius) for age in ages)
    clouds = [np.column_stack([each.real, each.imag, height]) for each in points]
    route = on_bend(np.maximum(ROUTE_STATIONS_M, start), 0, radius)
    status = percept_status(8, Command.FORWARD, 0, 100)
    return Percept(0, [], status, *clouds, ages, np.column_stack([route.real, route.imag]))


@pytest.mark.parametrize("options", [{}, {"radius": 40}, {"radius": -40}, {"ages": (0.2, 0.6)}, {"start": -3}])
def test_each_lane_gives_its_nearest_vehicle_also_on_a_bend_and_from_late_sweeps(options):
    kerb = 6, -3.5, 0.12, 0
    ahead, behind = lane_ranges(percept([(20, 0, 1.5, 3), (35, 0, 3, 0), (-12, 3.5, 2.1, 10), kerb], **options))
    assert ahead[OWN] == pytest.approx([20, 1.5, 3], abs=0.2)
    assert behind[LEFT] == pytest.approx([12, 2.1, 10], abs=0.3)
    assert ahead[LEFT, 0] == ahead[RIGHT, 0] == behind[OWN, 0] == REACH_M


@pytest.mark.parametrize("options", [{}, {"start": 99}, {"ages": (0.2, 0.2)}])
@pytest.mark.parametrize("things", [[], [(20, 0, 1.5, 3)]])
def test_an_empty_cloud_a_route_of_one_point_or_one_sweep_twice_gives_finite_numbers(things, options):
    measured = measure(percept(things, **options), CONFIG)
    assert measured.shape == (measurement_size(CONFIG),) and np.isfinite(measured).all()


def test_a_vehicle_that_comes_inside_the_gap_for_a_change_flips_a_measurement():
    ahead, behind = gaps_to_change(8)

    def change(along):
        nearer, further = (measure(percept([(along + step, 3.5, 1.5, 8)]), CONFIG) for step in (-1, 1))
        return np.abs(nearer - further).max()

    assert min(change(Vehicle.front + ahead), change(-Vehicle.rear - behind)) > 1.5
    assert max(change(Vehicle.front + ahead + 6), change(-Vehicle.rear - behind - 6)) < 0.3
