"""The bundled weights on staged scenes of a validation town. Their base model downloads on the first run."""

from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.behavior.checkpoint import BUNDLED, BehaviorCheckpoint
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command
from emplan_ros.core.percept import Percept, percept_status
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim.lidar import Lidar
from emplan_ros.sim.recording.lessons import sweeps
from emplan_ros.sim.recording.staging import before
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import rear_camera, sim_rig
from emplan_ros.sim.state import Kind
from test.sim.avenue import ALONGSIDE, AMBULANCE, SLOW_CAR, WORKS, avenue, moment


@pytest.fixture(scope="module")
def advisor():
    pytest.importorskip("transformers")
    from emplan_ros.behavior.advisor import Advisor

    try:
        return Advisor(BehaviorCheckpoint.load("sim"))
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip("needs Hugging Face, or its cache")


def test_they_are_small_and_name_the_revision_of_their_base_model():
    assert BUNDLED["sim"].stat().st_size <= 16e6 and "@" in BehaviorCheckpoint.load("sim").config.language_model


def test_they_have_reasons_for_every_decision_and_none_that_contradicts_it():
    reasons = BehaviorCheckpoint.load("sim").reasons
    assert len({(each.path, each.speed) for each in reasons}) == len(PathState) * len(SpeedState)
    to_go, to_wait = ("green", "is clear", "room ahead"), ("red", "yellow", "priority", "crossing", "a vehicle ahead")
    for each in reasons:
        cause, action = each.text.split(", so I ")
        if action in ("stop.", "slow down.", "speed up."):
            assert not any(word in cause for word in (to_wait if action == "speed up." else to_go)), each
        said = {"stop.": "STOP", "slow down.": "DECELERATE", "speed up.": "ACCELERATE", "keep my speed.": "KEEP"}
        assert said.get(action, each.speed.name) == each.speed.name
        assert each.holds == (each.text == "You asked for it, so I stop.") or "Roadworks" in cause


@pytest.mark.parametrize(
    ("instruction", "actors", "path", "reason"),
    [
        ("", [], "FOLLOW", "clear"),
        ("", [SLOW_CAR], "FOLLOW", "vehicle ahead"),
        ("", [(Kind.WORKS, 20, 0, 0)], "LEFT_BORROW", "Roadworks"),
        ("", [(Kind.AMBULANCE, -14, 0, 14)], "LEFT_CHANGE", "ambulance"),
        ("", [WORKS], "LEFT_BORROW", "Roadworks"),
        ("", [AMBULANCE], "LEFT_CHANGE", "ambulance"),
        ("overtake when you can", [SLOW_CAR], "LEFT_CHANGE", "slow"),
        ("overtake when you can", [SLOW_CAR, (Kind.CAR, 8, 3.7, 9)], "FOLLOW", "cannot overtake"),
        ("overtake when you can", [SLOW_CAR, ALONGSIDE], "FOLLOW", "cannot overtake"),
        ("take the right lane", [], "FOLLOW", "cannot move right"),
    ],
)
def test_they_decide_and_explain(advisor, instruction, actors, path, reason):
    course, cameras, checkpoint = avenue(), (*sim_rig().cameras, rear_camera()), advisor.checkpoint
    now, renderer = moment(*actors), Renderer(course.town, cameras)
    build = StripBuilder(checkpoint.rig, checkpoint.config.strip_size, cameras)
    states = replace(before(now, 0.5, Vehicle(), np.random.default_rng(0)), time=0.0), now
    strips, clouds = [build(renderer.render(state, 0)) for state in states], sweeps(Lidar(course.town), *states)
    percept = Percept(0, strips, percept_status(now.ego.speed, Command.FORWARD, 0, 100), *clouds)
    assert advisor.decide(percept, instruction).path.name == path
    assert reason in advisor.explain()
