import numpy as np
import pytest
from transforms3d.euler import euler2mat

from emplan_ros.sensors.pose import PoseDifferentiator


def pose(x, y, heading):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:2, 3] = euler2mat(0, 0, heading), (6e5 + x, 4e6 + y)
    return matrix


def twists(times, motion):
    differentiator = PoseDifferentiator()
    return [differentiator.add(round(time * 1e9), pose(*motion(time))) for time in times]


@pytest.mark.parametrize("rate_hz", [2, 10, 100])
def test_the_speed_does_not_lag_while_braking_in_a_bend(rate_hz):
    def motion(time):
        angle = (12 * time - time**2) / 60
        return 60 * np.sin(angle + 3), -60 * np.cos(angle + 3), angle + 3

    times = np.arange(3 * rate_hz + 1) / rate_hz
    found = twists(times, motion)
    assert [len(each) for each in found[:3]] == [0, 2, 1]
    for time, [(linear, angular)] in zip(times[rate_hz:], found[rate_hz:], strict=True):
        assert linear == pytest.approx([12 - 2 * time, 0, 0], abs=0.1)
        assert angular == pytest.approx([0, 0, (12 - 2 * time) / 60], abs=1e-3)


def test_a_centimetre_of_noise_at_50_hz_is_not_taken_for_speed():
    random = np.random.default_rng(0)
    found = twists(np.arange(200) / 50, lambda _: random.normal(0, [0.01, 0.01, 0.001]))
    assert max(np.linalg.norm(linear) for [(linear, _)] in found[25:]) < 0.25


def test_a_jump_of_the_localisation_is_no_burst_of_speed():
    found = twists(np.arange(20) / 10, lambda time: (8 * time, 5 * (time > 0.95), 0))
    assert [len(each) for each in found[9:13]] == [1, 0, 2, 1]
    np.testing.assert_allclose([linear for each in found for linear, _ in each], [[8, 0, 0]] * 20, atol=1e-6)
