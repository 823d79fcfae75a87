from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.rig import standard_rig
from emplan_ros.inference import cpu
from emplan_ros.sensors.table import strip_rays
from test.logs.bags.drives import FRONT, drive, straight, write_bag


def towards_a_post(speed=5.0):
    """One camera, which sees a red post dead ahead."""
    for topic, arrival_ns, message in drive(2, straight(speed), yaws={"front": 0}, size=(256, 160)):
        if topic == FRONT:
            rgb = message.data.reshape(160, 256, 3) // 4 + 1
            rgb[:80, :, 2] += 150
            rgb[:, 125:132] = 255, 1, 1
            message = replace(message, data=rgb.ravel())
        yield topic, arrival_ns, message


@pytest.fixture
def steering(monkeypatch):
    """A network that steers by a share of the post's bearing, and notes which pixels it found black."""

    def use(share):
        def infer(strip, status):
            rays, red = strip_rays(standard_rig(), strip.shape[1::-1])[0], strip[..., 0] > 150
            bearing = share * np.arctan2(rays[red, 1], rays[red, 0]).mean()
            masks.append((strip.max(-1) == 0).tobytes())
            poses = np.outer(status[4] * WAYPOINT_TIMES, [np.cos(bearing), np.sin(bearing), 0])
            return poses[None], np.ones((1, 6)), np.zeros(1)

        masks = []
        monkeypatch.setattr(cpu, "CpuInference", lambda *_: infer)
        return masks

    return use


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_share_undone_is_what_the_network_steers_by(replay, steering, tmp_path, share):
    masks = steering(share)
    turn = replay(write_bag(tmp_path / "bag", towards_a_post()), "--turn", 6, "--no-video")["checkpoints"][0]["turn"]
    assert turn["undone"] == pytest.approx(share, abs=0.03)
    assert turn["moments"] >= 4
    true, left, right = masks[:3]
    assert left == right != true


def test_a_car_that_stands_tells_nothing(replay, steering, tmp_path):
    steering(1)
    turn = replay(write_bag(tmp_path / "bag", towards_a_post(0)), "--turn", 6, "--no-video")["checkpoints"][0]["turn"]
    assert (turn["undone"], turn["moments"]) == (None, 0)
