"""The bundled `road` weights, behind their real segmenter."""

import csv
import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import Command, EgoState, Observation
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset
from emplan_ros.inference.cpu import CpuSegmenter
from emplan_ros.inference.half import HalfSegmenter
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import Route
from emplan_ros.policy.checkpoint import BUNDLED, Checkpoint
from emplan_ros.policy.model import digest
from emplan_ros.sim.recording.recorder import Labelled
from emplan_ros.sim.recording.road import RoadRecorder
from emplan_ros.sim.recording.staging import before
from emplan_ros.sim.render.grading import LOOKS
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import road_rig
from emplan_ros.sim.state import Kind
from test.sim.avenue import avenue, moment

FRONT = Vehicle().front


@pytest.fixture(scope="module")
def planner(dinov2):
    return Planner(Checkpoint.load("road"), "cpu")


def see(state):
    """At dusk, which neither the policy nor the segmenter's head has seen."""
    return np.hstack([LOOKS["dusk"](image) for image in Renderer(avenue().town, road_rig().cameras).render(state, 0)])


def plan(planner, state, cruise_speed=None):
    planner.reset()
    planner.cruise_speed = cruise_speed
    ego = EgoState(np.zeros(3), np.array([state.ego.speed, 0]), np.zeros(2))
    planner.plan(Observation(0, see(before(state, 0.5, Vehicle(), np.random.default_rng(0))), ego, Command.FORWARD))
    return planner.plan(Observation(500_000_000, see(state), ego, Command.FORWARD))


def test_our_part_is_small_and_has_seen_only_the_simulator():
    checkpoint = Checkpoint.load("road")
    assert BUNDLED["road"].stat().st_size <= 12e6
    assert {run.source for run in checkpoint.trained_on} == {"sim"}
    assert "traffic lights" in checkpoint.caveat and Checkpoint.load("sim").caveat is None


def test_on_an_open_road_it_keeps_its_lane_and_tends_to_the_cruising_speed(planner):
    slow, usual = (plan(planner, moment(), speed).poses for speed in (4.0, None))
    assert slow[-1, 0] < 31 < usual[-1, 0] < 44
    assert np.abs(usual[:, 1]).max() < 1


@pytest.mark.parametrize("left", [-1.0, 1.0])
def test_it_steers_back_to_the_middle_of_its_lane(planner, left):
    assert plan(planner, moment(left=left)).poses[-1, 1] * left < -0.3


@pytest.mark.parametrize(("kind", "ahead", "length"), [(Kind.CAR, 22, 4.5), (Kind.PEDESTRIAN, 19, 0.5)])
def test_it_stops_short_of_what_stands_in_its_way_and_shows_it(planner, kind, ahead, length):
    planned = plan(planner, moment((kind, ahead, 0, 0)))
    assert planned.poses[-1, 0] + FRONT < ahead - length / 2
    straight_ahead = planned.candidates.classes[18:21, 107:109].mean((0, 1))
    seen = Class(np.abs(COLOURS - straight_ahead).sum(1).argmin())
    assert seen == (Class.VEHICLE if kind == Kind.CAR else Class.PERSON)


def test_it_follows_a_car_that_goes_as_fast_as_it_does(planner):
    standing, moving = (plan(planner, moment((Kind.CAR, 20, 0, speed))).poses[-1, 0] for speed in (0, 8))
    assert moving > standing + 5


def test_a_cruising_speed_in_kilometres_an_hour_is_refused():
    with pytest.raises(InputError, match="at most 25 m/s"):
        Planner(Checkpoint.load("sim"), "cpu", cruise_speed=50)


def test_to_other_weights_a_cruising_speed_is_a_limit(untrained_weights):
    ego = EgoState(np.zeros(3), np.array([2.0, 0]), np.zeros(2))
    observation = Observation(0, np.zeros((96, 384, 3), np.uint8), ego, Command.FORWARD)
    limited = Planner(Checkpoint.load(untrained_weights), "cpu", cruise_speed=2.0)
    candidates = limited.propose(observation)
    fastest = int(candidates.poses[:, -1, 0].argmax())
    assert limited.adopt(observation, candidates, fastest, candidates.path(fastest), np.inf, np.inf).speeds.max() < 2.05


@pytest.mark.parametrize("path", ["cpu", "float32", "float16", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_tuned_segmenters_give_nearly_the_exact_classes(planner, path):
    policy, strip = planner.checkpoint.policy, see(moment((Kind.CAR, 22, 0, 0)))
    strip[:, :140] = 0
    with torch.no_grad():
        exact = policy.segmenter()(torch.tensor(strip[None]))[0].numpy()
        if path == "float16":  # the arithmetic of the CUDA path
            tuned = HalfSegmenter(policy)(torch.tensor(strip[None])).numpy()
        elif path == "float32":  # that of a CPU without bfloat16
            tuned = CpuSegmenter(policy)(strip)
        else:
            tuned = (planner if path == "cpu" else Planner(planner.checkpoint, path)).inference.read(strip)
    assert np.abs(tuned.astype(int) - exact).mean() < 1
    assert not tuned[:, :40].any() and tuned[:, 42:, 1].all()


def test_a_cpu_without_bfloat16_keeps_the_candidates_within_5_cm(dinov2, monkeypatch):
    monkeypatch.setattr("emplan_ros.inference.cpu.cpu_has", lambda flag: flag != "avx512_bf16")
    planner, strip = Planner(Checkpoint.load("road"), "cpu", cruise_speed=9), see(moment((Kind.CAR, 22, 0, 0)))
    seen = Observation(0, strip, EgoState(np.zeros(3), np.array([8.0, 0]), np.zeros(2)), Command.FORWARD)
    with torch.no_grad():
        classes = planner.checkpoint.policy.segmenter()(torch.tensor(strip[None]))
        exact = planner.checkpoint.policy(torch.cat([classes, 0 * classes], -1), torch.tensor([[*seen.status, 9]]))
    assert np.linalg.norm((planner.propose(seen).poses - exact.poses[0].numpy())[..., :2], axis=-1).max() < 0.05


def test_the_export_takes_both_strips_and_the_cruising_speed(emplan, planner, tmp_path):
    assert emplan("export", "--weights", "road", "-o", tmp_path / "road.onnx") == 0
    strip, status = see(moment())[None], np.array([[0, 1, 0, 0, 8, 0, 0, 0]], np.float32)
    inputs = {"strip": strip, "status": status, "earlier_strip": 0 * strip, "set_speed": np.full((1, 1), 6, np.float32)}
    (poses,) = onnxruntime.InferenceSession(str(tmp_path / "road.onnx")).run(["poses"], inputs)
    with torch.no_grad():
        classes = planner.checkpoint.policy.segmenter()(torch.tensor(strip))
        exact = planner.checkpoint.policy(torch.cat([classes, 0 * classes], -1), torch.tensor([[*status[0], 6]]))
    np.testing.assert_allclose(poses, exact.poses, atol=0.02)


def test_simulated_class_pictures_train_a_new_policy_only_behind_a_named_head(emplan, tmp_path, capsys):
    assert emplan("prepare", "sim", "--preset", "road", "--samples", 40, "-o", tmp_path / "data") == 0
    samples = list(Dataset(tmp_path / "data"))
    assert {sample.strip.shape for sample in samples} == {(48, 216, 6)}
    assert 3 < sum(not sample.strip[..., 3:].any() for sample in samples) < 20
    assert all(2 <= sample.status[8] <= 25 for sample in samples)
    assert emplan("train", tmp_path / "data", "--recipe", "road", "--weights", "scratch", "-o", tmp_path / "run") == 2
    assert "class pictures" in capsys.readouterr().err


def test_a_sample_whose_queue_was_stopped_for_one_picture_never_shows_two():
    recorder, state = RoadRecorder(avenue()), moment()
    recorder._segmented[state.time, state.ego.x] = np.ones((48, 216, 6), np.uint8)
    for one_picture in (False, True):
        strip = recorder._strip(Labelled(state, None, None, None, None, one_picture=one_picture), varied=True)
        assert strip[..., :3].all() and strip[..., 3:].any() != one_picture


def test_the_command_of_a_training_sample_seldom_says_that_the_car_points_off_the_road():
    course, state = avenue(), moment()
    recorder, route = RoadRecorder(course), Route(course.line)
    askew = replace(state, ego=state.ego._replace(heading=state.ego.heading + 0.2))
    assert route.command(askew.pose) == Command.RIGHT
    commands = [route.command(recorder._localised(askew)) for _ in range(200)]
    assert set(commands) == {Command.FORWARD, Command.RIGHT} and commands.count(Command.RIGHT) < 80


def test_it_adapts_to_a_real_bag_and_keeps_its_segmenter_and_its_safe_stop(emplan, shared, dinov2, tmp_path):
    bag, data, run = shared("data/bags/nuplan_street"), tmp_path / "data", tmp_path / "run"
    assert emplan("prepare", "bag", bag, "--weights", "road", "--turn", 8, "--lidar", "none", "-o", data) == 0
    first, second, third = list(Dataset(data))[:3]
    assert not first.strip[..., 3:].any() and second.strip[..., 3:].any()
    assert np.abs(third.strip[..., 3:].astype(int) - second.strip[..., :3]).mean() > 1  # the second was turned
    assert emplan("train", data, "--recipe", "adapt", "--weights", "road", "-o", run, "max_steps=2") == 0
    old, new = (Checkpoint.load(weights) for weights in ("road", run / "weights.safetensors"))
    assert digest(new.policy.segmenter_head) == digest(old.policy.segmenter_head)
    assert digest(new.policy) != digest(old.policy) and new.rig == old.rig
    assert (new.heads, new.unsafe_threshold, new.sees_lights) == (old.heads, old.unsafe_threshold, False)


def test_it_stays_short_of_a_real_car_that_fills_the_view(emplan, shared, dinov2, tmp_path):
    assert emplan("replay", shared("data/drives/must_stop"), "--weights", "road", "--no-video", "-o", tmp_path) == 0
    with (tmp_path / "plans.csv").open() as file:
        assert max(float(row["x"]) for row in csv.DictReader(file)) < 5.05
    assert any("traffic lights" in caveat for caveat in json.loads((tmp_path / "summary.json").read_text())["caveats"])
