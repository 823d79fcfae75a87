import json
import re

import av
import numpy as np
import pytest

from emplan_ros.core.geometry import project
from emplan_ros.core.rig import standard_rig
from emplan_ros.logs.bags.types import typestore
from emplan_ros.messages.car import CarMessages
from emplan_ros.messages.factory import bag_factory
from emplan_ros.planning.navigator import Navigator
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.safety.guard import Guard
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.runs.drive import episode as episode_module
from emplan_ros.runs.drive.drivers import expert_driver, follow, mounted, policy_driver
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.sensors.observer import Observer
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.sim.routes import courses
from test.sim.short_drive import write_map, write_weights


@pytest.fixture(scope="module")
def short_routes(tmp_path_factory):
    town, routes = write_map(tmp_path_factory.mktemp("map"), [12, 8])
    return "--map", town, "--route-file", routes, "--workers", 1


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_a_policy_drives_is_filmed_and_resumes(emplan, short_routes, tmp_path, capsys):
    weights, folder = write_weights(tmp_path / "w.safetensors", speed=5), tmp_path / "é <b> drive"
    assert emplan("drive", "--weights", weights, "--routes", 1, *short_routes, "-o", folder) == 0
    first = summary(folder)
    assert (first["driving_score"], first["route_completion"], first["infraction_score"]) == (100, 100, 1)
    assert first["miles_per_intervention"] == pytest.approx(10.5 / 1609, rel=0.1)
    assert str(folder / "route_01.mp4") in capsys.readouterr().out
    with av.open(folder / "route_01.mp4") as video:
        assert video.streams.video[0].frames == round(10 * first["routes"][0]["time_s"])

    page = (folder / "report.html").read_text(encoding="utf-8")
    *_, route, driven, speeds = (
        np.array([pair.split(",") for pair in points.split()], float) for points in re.findall('points="(.*?)"', page)
    )
    assert project(route, driven[-5:])[1].max() < 7  # pixels, of 7 to a metre
    top_kmh = int(re.findall(r"(\d+) km/h", page)[-1])
    mean_speed = (1 - speeds[:, 1].mean() / 280) * top_kmh / 3.6
    assert mean_speed == pytest.approx(first["routes"][0]["driven_m"] / first["routes"][0]["time_s"], rel=0.1)

    filmed_at = (folder / "route_01.mp4").stat().st_mtime_ns
    assert emplan("drive", "--weights", weights, "--routes", 2, *short_routes, "-o", folder) == 0
    assert summary(folder)["routes"][0] == first["routes"][0]
    assert [round(route["length_m"]) for route in summary(folder)["routes"]] == [12, 8]
    assert (folder / "route_01.mp4").stat().st_mtime_ns == filmed_at

    write_weights(weights, speed=4)
    assert emplan("drive", "--weights", weights, *short_routes, "-o", folder) == 2
    assert "other settings (weights)" in capsys.readouterr().err


def test_a_behaviour_layer_is_obeyed_and_its_settings_are_kept(emplan, short_routes, tmp_path, capsys):
    weights, folder = write_weights(tmp_path / "w.safetensors", speed=5), tmp_path / "out"
    options = "--weights", weights, "--routes", 1, "--videos", 0, "--blocked-after", 2, *short_routes, "-o", folder
    assert emplan("drive", *options, "--behavior", "expert", "--say", wordings(Intent.STOP, "val")[0]) == 0
    assert summary(folder)["routes"][0]["ending"] == "blocked"
    assert emplan("drive", *options) == 2
    assert "other settings (behavior, say)" in capsys.readouterr().err


def test_a_behaviour_model_decides_and_is_filmed(emplan, short_routes, tiny_behavior, tmp_path, monkeypatch):
    captions, compose = [], episode_module.compose
    monkeypatch.setattr(episode_module, "compose", lambda *parts: captions.append(parts) or compose(*parts))
    options = "--weights", write_weights(tmp_path / "w.safetensors", speed=5), "--routes", 1, "--blocked-after", 2
    told = "--behavior", tiny_behavior, "--say", "anything at all", "--scenarios", "all"
    assert emplan("drive", *options, *told, *short_routes, "-o", tmp_path / "out") == 0
    _, images, _, _, (instruction, decision, why, *_) = captions[15]
    assert len(images) == 4 and "anything at all" in instruction and "none" not in decision and why.startswith("why")


def test_a_policy_that_stands_is_blocked_and_pictured(emplan, short_routes, tmp_path):
    weights = write_weights(tmp_path / "w.safetensors", speed=-0.2)
    options = "--routes", 1, "--videos", 0, "--blocked-after", 1
    assert emplan("drive", "--weights", weights, *options, *short_routes, "-o", tmp_path / "out") == 0
    assert summary(tmp_path / "out")["infractions"] == {"blocked": 1}
    assert summary(tmp_path / "out")["miles"] == 0
    assert (tmp_path / "out/report.html").read_text().count("<img") == 1
    assert not list((tmp_path / "out").glob("*.mp4"))


def test_the_expert_drives(emplan, short_routes, tmp_path):
    assert emplan("drive", "--expert", "--videos", 0, *short_routes, "-o", tmp_path) == 0
    assert summary(tmp_path)["driving_score"] == 100


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "one driver"),
        (["--weights", "missing"], "no such file"),
        (["--expert", "--routes", 1], "not empty"),
        (["--expert", "--behavior", "sim"], "give --weights"),
        (["--weights", "sim", "--say", "stop"], "Give --behavior"),
        (["--expert", "--say", "fly to the moon"], "does not know"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(emplan, tmp_path, capsys, options, complaint):
    (tmp_path / "summary.json").write_text("mine")
    assert emplan("drive", *options, "-o", tmp_path) == 2
    assert complaint in capsys.readouterr().err
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_another_rig_reaches_the_planner_as_it_was_trained():
    rig = standard_rig()
    messages = CarMessages(bag_factory(typestore()), mounted(rig))
    images = [np.zeros((1080, 1920, 3), np.uint8)] * 3
    observer = Observer(rig, (96, 24), messages.image_topics)
    for topic, message in messages.constants(1, np.eye(2))[:-1] + messages.readings(1, np.zeros(3), 0, 0, images):
        frames = observer.add(topic, message, 1)
    for part, trained in zip(frames.parts.values(), rig.cameras, strict=True):
        assert part.camera.position[2] == pytest.approx(1.49 + 0.33)
        assert part.camera.rotation == pytest.approx(trained.rotation)
        assert (part.camera.fx, part.camera.distortion) == (trained.fx, trained.distortion)


def test_a_camera_that_dies_at_speed_in_a_bend_ends_in_a_standstill_in_lane(tmp_path):
    """The expert stands in for the network; the messages, the guard and the follower are the real ones."""
    (course,), checkpoint = courses("val", 0, 1), Checkpoint.load(write_weights(tmp_path / "w.safetensors", 12))
    after_death = []
    with Episode(course, mounted(checkpoint.rig), blocked_s=3) as episode:
        expert, readings = expert_driver(episode), episode.readings
        planner = Planner(checkpoint, "cpu", threads=1)
        planner.adopt = lambda *_: expert()

        def failing(messages):
            ego = episode.world.state.ego
            if after_death or (ego.speed > 7 and abs(ego.steering) > 0.03):
                after_death.append(ego)
            return [each for each in readings(messages) if not (after_death and each[0] == "/sim/left/image")]

        episode.readings = failing
        follow(episode, policy_driver(episode, planner))
    outcome, (x, y, _, speeds, *_) = episode.outcome(), np.transpose(after_death)
    assert [infraction.kind for infraction in outcome.score.infractions] == ["blocked"]
    assert outcome.backends["compiler"].startswith("ONNX Runtime")
    assert list(outcome.stops) == ["stale"] and [row["source"] for row in outcome.faults] == ["/sim/left/image"]
    assert np.argmax(speeds == 0) / 10 < 0.3 + speeds[0] / 4 + 0.5
    assert speeds[-1] == 0
    assert project(course.line, np.column_stack([x, y]))[1].max() < (3.5 - episode.vehicle.width) / 2


def test_the_bundled_weights_drive_a_route_that_they_never_saw(emplan, tmp_path):
    options = ["--split", "val", "--routes", 1, "--videos", 0, "--blocked-after", 40]
    assert emplan("drive", "--weights", "sim", *options, "-o", tmp_path) == 0
    assert json.loads((tmp_path / "summary.json").read_text())["driving_score"] >= 85


@pytest.mark.parametrize("where", [(Planner, "select"), (Navigator, "set_route"), (Guard, "review")])
def test_an_unexpected_exception_fails_the_drive_and_leaves_no_score(emplan, tmp_path, monkeypatch, where):
    monkeypatch.setattr(*where, lambda *_: [][0])
    town, routes = write_map(tmp_path, [10])
    options = "--map", town, "--route-file", routes, "--videos", 0, "--workers", 1, "-o", tmp_path / "out"
    with pytest.raises(IndexError):
        emplan("drive", "--weights", write_weights(tmp_path / "w.safetensors", 5), *options)
    assert not list(tmp_path.glob("out/**/route_*.json")) and not (tmp_path / "out/summary.json").exists()
