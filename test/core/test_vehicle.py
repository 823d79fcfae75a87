"""The vehicle's steering limit and delay, where they take effect."""

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring import Polygons, Scene, score
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sim.actuators import Actuators


def driven(poses, vehicle):
    scene = Scene([4.0, 0], [0, 0], Polygons.from_rings([]), [[0, 0], [50, 0]])
    return score([scene], poses[None, None], vehicle).states[0, 0].numpy()


def test_labels_turn_no_tighter_than_the_steering_allows():
    turned = 4 * WAYPOINT_TIMES / 8
    bend = np.column_stack([8 * np.sin(turned), 8 * (1 - np.cos(turned)), turned])
    free, limited = (driven(bend, Vehicle(max_steering_angle=lock)) for lock in (None, 0.2))
    assert free[-1, 2] > 1.7
    assert (np.diff(limited[:, 2]) / (0.1 * limited[:-1, 3])).max() == pytest.approx(np.tan(0.2) / 3.089, rel=1e-3)


def test_labels_brake_only_after_the_delay():
    prompt, late = (driven(np.zeros((8, 3)), Vehicle(actuator_delay=delay)) for delay in (0, 0.5))
    np.testing.assert_allclose(late[5:, 0], prompt[:-5, 0] + 4 * 0.5, atol=1e-4)


@pytest.mark.parametrize(("delay", "share"), [(0, [1] * 5), (0.3, [0, 0, 0, 1, 1]), (0.25, [0, 0, 0.5, 1, 1])])
def test_the_simulated_car_answers_after_the_delay(delay, share):
    actuators = Actuators(delay)
    np.testing.assert_allclose([actuators.answer(-2, 1, 0) for _ in share], np.outer(share, [-2, 1]), atol=1e-9)


@pytest.mark.parametrize(("line", "unit"), [("max_steering_angle: 35", "radians"), ("actuator_delay: 300", "seconds")])
def test_degrees_and_milliseconds_are_refused(tmp_path, line, unit):
    (tmp_path / "car.yaml").write_text(f"vehicle: {{{line}}}")
    with pytest.raises(InputError, match=f"car.yaml.*give {unit}"):
        Calibration.load(tmp_path / "car.yaml")


def test_to_drive_the_size_must_be_the_vehicles_own(tmp_path):
    """A comment and a camera's width are not."""
    path = tmp_path / "car.yaml"
    lens = "cameras: {/front: {width: 64, height: 48, fx: 50, fy: 50, cx: 32, cy: 24}}"
    path.write_text(f"{lens}\nvehicle: {{front: 1, rear: 0.2, wheelbase: 0.8}}  # width: 0.7")
    with pytest.raises(InputError, match="give `width` under `vehicle`"):
        Calibration.load(path, to_drive=True)
    path.write_text("vehicle: {width: 0.7, front: 1, rear: 0.2, wheelbase: 0.8}")
    assert Calibration.load(path, to_drive=True).vehicle.width == 0.7


def test_a_key_whose_value_was_forgotten_is_not_the_default(tmp_path):
    (tmp_path / "car.yaml").write_text("cameras:\n  /front:\n    fx: 500\n    model:\n")
    with pytest.raises(InputError, match="model has no value"):
        Calibration.load(tmp_path / "car.yaml")
