"""Which weights may control a vehicle."""

from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.dataset import Dataset, write_dataset
from emplan_ros.logs.bags.identity import Identity
from emplan_ros.policy.checkpoint import BUNDLED, Checkpoint, TrainingRun
from emplan_ros.policy.fitness import objection_to_control, require_fit_for_control
from emplan_ros.training import fitness
from emplan_ros.training.evaluation import evaluate
from emplan_ros.training.recipe import load_recipe
from emplan_ros.training.run import train
from test.dataset.samples import manifest, road_sample
from test.training.tiny import TINY

TODAY = 1_800_000_000
# Every second sample brakes to rest within 3 s, where constant velocity goes on at 5 m/s.
CONSTANT_VELOCITY_M = np.mean([5 * t - (5 * min(t, 3) - 5 / 6 * min(t, 3) ** 2) for t in np.arange(1, 9) / 2]) / 2


def bag(name, start_s, seconds, simulated=False):
    return str(Identity(name, name, start_s * 10**9, (start_s + seconds) * 10**9, simulated))


LESSON, EXAM = bag("a", TODAY, 600), bag("b", TODAY + 9000, 70)


def dataset(folder, held_out, count=140, turn=8):
    samples = [replace(road_sample(seed, "val"), log=held_out, scene=None, bev=None) for seed in range(count)]
    samples += [replace(sample, token=f"+{sample.token}", split="train", log=LESSON) for sample in samples[:8]]
    write_dataset(folder, manifest("bag", rate=2.0, turn=turn), {"all": lambda: samples})
    return folder


@pytest.mark.parametrize(
    ("trained_on", "held_out", "count", "error_m", "objection"),
    [
        (LESSON, EXAM, 140, 1.0, None),
        (LESSON, EXAM, 140, 3.0, f"constant velocity only {CONSTANT_VELOCITY_M:.2f} m"),
        (LESSON, EXAM, 20, 1.0, "tested on 10 s"),
        (bag("a", TODAY, 15), EXAM, 140, 1.0, "trained on 15 s of real data"),
        (bag("a", 1, 600), EXAM, 140, 1.0, "never trained on real data"),
        (bag("a", TODAY, 600, simulated=True), EXAM, 140, 1.0, "never trained on real data"),
        (LESSON, bag("b", 1, 70), 140, 1.0, "not tested on held-out real drives"),
        (LESSON, bag("cut", TODAY + 100, 70), 140, 1.0, "not tested on held-out real drives"),
    ],
)
def test_control_needs_real_data_and_a_win_on_unseen_real_drives(
    tmp_path, untrained_weights, trained_on, held_out, count, error_m, objection
):
    checkpoint = replace(Checkpoint.load(untrained_weights), trained_on=(TrainingRun("bag", (trained_on,), 9, 9),) * 30)
    data = Dataset(dataset(tmp_path, held_out, count), "val")
    found = fitness.tested_fitness(checkpoint, [fitness.Judged(data, np.arange(count), np.full(count, error_m))])
    assert objection in objection_to_control(found) if objection else objection_to_control(found) is None


@pytest.mark.parametrize("name", BUNDLED)
def test_no_bundled_weights_control_a_vehicle(name):
    with pytest.raises(InputError, match="must not control a vehicle"):
        require_fit_for_control(name, Checkpoint.load(name).fitness)


def test_samples_that_were_made_for_training_are_no_test(tmp_path, untrained_weights):
    data = Dataset(dataset(tmp_path, EXAM, 20))
    errors = np.where(np.equal(data.logs, EXAM), 1.0, 0.0)
    found = fitness.tested_fitness(Checkpoint.load(untrained_weights), [fitness.Judged(data, np.arange(28), errors)])
    assert (found.held_out.moving_s, found.held_out.error_m) == (10, 1)


def test_the_record_has_the_view_of_the_test(tmp_path, untrained_weights):
    sample = replace(road_sample(0, "val"), log=EXAM, scene=None, bev=None)
    strip = np.ones_like(sample.strip) * (np.arange(sample.strip.shape[1]) % 4 == 0)[:, None]
    write_dataset(tmp_path, manifest("bag"), {"all": lambda: [replace(sample, strip=strip)]})
    judged = fitness.Judged(Dataset(tmp_path), np.arange(1), np.ones(1))
    assert fitness.tested_fitness(Checkpoint.load(untrained_weights), [judged]).held_out.view == 0.25


@pytest.mark.parametrize(("start_heads", "turn", "knows"), [((), 0, False), ((), 8, True), (("imitation",), 0, True)])
def test_control_needs_weights_that_have_seen_a_way_back(tmp_path, start_heads, turn, knows):
    start, data = replace(Checkpoint.load("sim"), heads=start_heads), Dataset(dataset(tmp_path, EXAM, 8, turn))
    found = fitness.trained_fitness([TrainingRun("bag", (LESSON,), 9, 9)], [data], start)
    assert ("--turn 8" not in objection_to_control(found)) == knows


def test_training_writes_the_record_and_evaluation_gives_it_to_weights_without_one(tmp_path):
    data = dataset(tmp_path / "data", EXAM)
    train([data], load_recipe("bags", [*TINY, "weights=scratch", "max_steps=2"]), tmp_path / "run")
    trained = Checkpoint.load(tmp_path / "run/weights.safetensors")
    held_out = trained.fitness.held_out
    assert (trained.top_speed_mps, trained.fitness.real_s, held_out.real, held_out.moving_s) == (5, 600, True, 70)
    assert held_out.constant_velocity_error_m == pytest.approx(CONSTANT_VELOCITY_M, abs=1e-3)

    replace(trained, fitness=None).save(tmp_path / "old")
    evaluate(data, str(tmp_path / "old"), tmp_path / "out", device="cpu")
    tested = Checkpoint.load(tmp_path / "out/weights.safetensors").fitness
    assert tested.real_s == 600 and tested.held_out.error_m == pytest.approx(held_out.error_m, abs=0.01)
