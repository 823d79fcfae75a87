"""A toy world: the light is the colour of the last frame's first view, and the passenger may ask for a side."""

import itertools
import json
import multiprocessing
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset, Manifest, Sample, write_dataset
from emplan_ros.dataset.lesson import Answer, Lesson
from emplan_ros.sim.rig import behavior_rig
from emplan_ros.training.behavior.lessons import Lessons, percept_of
from emplan_ros.training.behavior.recipe import load_behavior_recipe

pytest.importorskip("transformers")
from emplan_ros.behavior.advisor import Advisor
from emplan_ros.training.behavior.features import LessonLoader
from emplan_ros.training.behavior.objectives import LanguageObjective, TokenizerObjective
from emplan_ros.training.behavior.phase import LessonPasses

REQUESTS = {"": PathState.FOLLOW, "Go left now.": PathState.LEFT_CHANGE, "Go right now.": PathState.RIGHT_CHANGE}
SIZE = (128, 32)


def toy_sample(number):
    random, red = np.random.default_rng(number), number % 2 == 1
    past, strip = random.integers(100, 120, (2, *SIZE[::-1], 3), np.uint8)
    past[:, :32, random.integers(2)] = strip[:, :32, 0 if red else 1] = 255
    why = "The light is red, so I stop." if red else "The light is green, so I go."
    answers = tuple(
        Answer(path.name, text, PathState.FOLLOW if red else path, SpeedState(3 * red), str(red), not red, why)
        for text, path in REQUESTS.items()
    )
    cloud = random.normal(0, 9, (30, 3)).astype(np.float32)
    lesson = Lesson((0, 1, 0, 0, 5, 0, 100), {"red": float(red), "unknown": np.nan}, answers, (past,), cloud, cloud)
    split = "train" if number < 40 else "val"
    return Sample(str(number), split, split, strip, np.zeros(8), lesson=lesson)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "data"
    manifest = Manifest("sim", behavior_rig(), SIZE, Vehicle(), (), {"frame_period_s": 0.5})
    write_dataset(folder, manifest, {"all": lambda: map(toy_sample, range(48))}, workers=1)
    return folder


@pytest.fixture
def train(emplan, toy, tiny_behavior_recipe):
    return lambda run, *more: emplan("train", toy, "--recipe", tiny_behavior_recipe, "-o", run, *more)


def tensors(run):
    checkpoint = BehaviorCheckpoint.load(run / "weights.safetensors")
    return checkpoint.tokenizer.state_dict() | checkpoint.adapters


def test_a_lesson_is_stored_whole(toy):
    written, read = toy_sample(3).lesson, Dataset(toy)[3].lesson
    assert (read.answers, read.status, read.facts["red"]) == (written.answers, written.status, 1.0)
    assert np.isnan(read.facts["unknown"]) and np.array_equal(read.past, written.past)
    np.testing.assert_allclose(read.cloud, written.cloud, atol=0.02)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_learns_to_combine_words_and_pictures_and_to_say_why(train, toy, tmp_path, device):
    schedule = ["tokenizer.steps=100", "language.steps=160", "explained=0.5"]
    assert train(tmp_path, *schedule, f"machine.device={device}") == 0
    assert json.loads((tmp_path / "summary.json").read_text())["head_accuracy"] == 100
    assert not (tmp_path / "phases").exists()
    advisor = Advisor(BehaviorCheckpoint.load(tmp_path / "weights.safetensors"), device)
    for sample in Dataset(toy, "val"):
        for answer in sample.lesson.answers:
            decision = advisor.decide(percept_of(sample), answer.instruction)
            assert (decision.path, decision.speed) == (answer.path, answer.speed)
        assert advisor.explain() == answer.explanation


@pytest.mark.parametrize("stopped_in", ["tokenizer", "language"])
def test_a_stopped_run_resumes_to_the_same_weights(train, tmp_path, monkeypatch, stopped_in):
    settings = ["behavior.lidar=true", "tokenizer.steps=4", "language.steps=4"]
    monkeypatch.setattr("emplan_ros.training.monitor.LOOK_EVERY", 2)
    monkeypatch.setattr("emplan_ros.training.monitor.SAVE_EVERY_S", 0)
    assert train(tmp_path / "whole", *settings) == 0

    load, loaded = LessonPasses.load, itertools.count(1)

    def stop(*arguments):
        if next(loaded) == {"tokenizer": 2 + 4, "language": 2 + 4 + 4}[stopped_in]:
            raise InputError("The power failed.")
        return load(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(LessonPasses, "load", stop)
        assert train(tmp_path / "parts", *settings) == 2
    assert train(tmp_path / "parts", *settings, "seed=1") == 2
    assert train(tmp_path / "parts", *settings) == 0
    torch.testing.assert_close(tensors(tmp_path / "parts"), tensors(tmp_path / "whole"), rtol=0, atol=0)


def test_a_loaders_process_need_not_be_forked(train, tmp_path):
    """Forkserver is the default from Python 3.14."""
    settings, method = ["language.steps=0", "machine.device=cpu"], multiprocessing.get_start_method()
    assert train(tmp_path / "alone", *settings) == 0
    multiprocessing.set_start_method("forkserver", force=True)
    try:
        assert train(tmp_path / "helped", *settings, "machine.workers=1") == 0
    finally:
        multiprocessing.set_start_method(method, force=True)
    torch.testing.assert_close(tensors(tmp_path / "helped"), tensors(tmp_path / "alone"), rtol=0, atol=0)


def test_the_ranks_share_each_batch(toy, tiny_behavior_recipe):
    recipe = load_behavior_recipe(str(tiny_behavior_recipe), ["machine.micro_batch=2", "behavior.panels=4"])
    loader = LessonLoader(Lessons([toy], "train"), recipe.behavior)
    objective = SimpleNamespace(features=SimpleNamespace(loader=loader), shares=np.full(40, 1 / 40), mirror=False)
    passes, drawn = LessonPasses("tokenizer", objective, recipe, processes=2), []
    for part, rank in itertools.product(range(passes.per_step), range(2)):
        passes.rank = rank
        drawn += passes[3 * passes.per_step + part][0].indices.tolist()
    assert drawn == passes.indices(3).tolist() and len(set(drawn)) > 4


def test_an_error_in_a_loaders_process_ends_the_run(train, tmp_path, monkeypatch):
    if multiprocessing.get_start_method() != "fork":
        pytest.skip("only a forked process inherits the fault")
    monkeypatch.setattr(LessonPasses, "load", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, "machine.workers=1")
    assert not (tmp_path / "weights.safetensors").exists()


@pytest.mark.parametrize("phase", ["tokenizer", "language"])
@pytest.mark.parametrize("broken", ["loss", "gradient_norm"])
def test_what_is_not_finite_stops_the_run_and_names_the_batch(train, tmp_path, monkeypatch, capsys, phase, broken):
    kind = {"tokenizer": TokenizerObjective, "language": LanguageObjective}[phase]
    losses = kind.losses

    def spoilt(*arguments):
        loss = losses(*arguments)["loss"]
        return {"loss": loss * np.nan if broken == "loss" else loss + (loss - loss.detach()).sqrt()}

    monkeypatch.setattr(kind, "losses", spoilt)
    assert train(tmp_path) == 2
    said = capsys.readouterr().err
    assert f"Step 1: {broken} is not finite on the batch of" in said and f"lower {phase}.learning_rate" in said
    assert not (tmp_path / "weights.safetensors").exists() and not list((tmp_path / "phases" / phase).glob("resume.*"))


def test_a_log_in_both_splits_is_refused(emplan, toy, tiny_behavior_recipe, tmp_path, capsys):
    samples = [replace(toy_sample(47), log="train")]
    write_dataset(tmp_path / "leak", Dataset(toy).manifest, {"all": lambda: samples})
    assert emplan("train", toy, tmp_path / "leak", "--recipe", tiny_behavior_recipe, "-o", tmp_path / "run") == 2
    assert "Log train is for training in one dataset" in capsys.readouterr().err


def test_features_need_not_be_cached(train, tmp_path, capsys):
    losses = []
    for name, cached in (("cached", True), ("direct", False)):
        assert train(tmp_path / name, "language.steps=0", f"machine.cache_features={cached}") == 0
        losses.append(float(re.search(r"loss ([\d.]+)", capsys.readouterr().out)[1]))
    assert losses[0] == pytest.approx(losses[1], abs=0.005)
    with pytest.raises(InputError, match="cannot answer"):
        Advisor(BehaviorCheckpoint.load(tmp_path / "cached/weights.safetensors"))


@pytest.mark.parametrize(
    ("setting", "tokens"),
    [
        ("behavior.views=[1]", 2),
        ("behavior.temporal=false", 9),
        ("behavior.lidar=true", 6),
        ("seed=1", 5),
        ("behavior.view_tokens=false", 1),
        ("behavior.encoder=null", 5),
        ("behavior.lane_ranges=true", 5),
    ],
)
def test_each_ablation_trains_and_answers(train, toy, tmp_path, setting, tokens):
    assert train(tmp_path, setting, "behavior.view_size=[64,64]") == 0
    advisor, percept = Advisor(BehaviorCheckpoint.load(tmp_path / "weights.safetensors")), percept_of(Dataset(toy)[0])
    assert len(advisor.scene(percept)) == tokens
    if "lidar" in setting:
        with pytest.raises(InputError, match="point cloud"):
            advisor.decide(replace(percept, cloud=None))


def test_training_goes_on_from_weights(train, tmp_path):
    assert train(tmp_path / "first") == 0
    start = tmp_path / "first/weights.safetensors"
    assert train(tmp_path / "next", "--weights", start, "tokenizer.steps=0", "language.learning_rate=1e-9") == 0
    torch.testing.assert_close(tensors(tmp_path / "next"), tensors(tmp_path / "first"), rtol=0, atol=1e-5)
    assert len(BehaviorCheckpoint.load(tmp_path / "next/weights.safetensors").trained_on) == 2
    assert train(tmp_path / "other", "--weights", start, "behavior.lora_rank=4") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["language.step=3"], "Did you mean language.steps?"),
        (["lidar.steps=0", "tokenizer.steps=0", "language.steps=0"], "trains nothing"),
        (["behavior.frames=5"], "is the dataset's, which is 2"),
        (["behavior.view_size=[8,8]"], "holds no patch"),
        (["behavior.sparse_transformer.heads=3"], "a multiple of heads"),
        (["mirror=true"], "cannot be mirrored"),
        (["--recipe", "sim"], "teaches decisions"),
        (["behavior.views=[7]"], "0 to 3"),
        (["--weights", "policy"], "is not a behaviour model, but an EMPlan checkpoint"),
        (["behavior.encoder=/no/such/model"], "cannot be loaded"),
    ],
)
def test_bad_input_is_named(train, tmp_path, capsys, untrained_weights, arguments, message):
    assert train(tmp_path, *(untrained_weights if each == "policy" else each for each in arguments)) == 2
    assert message in capsys.readouterr().err


def test_a_recipe_as_people_type_it(emplan, toy, tiny_behavior_recipe, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tiny_behavior_recipe.parent))
    text = tiny_behavior_recipe.read_text().replace(str(tiny_behavior_recipe.parent), "~")
    command = ["train", toy, "--recipe", tmp_path / "é.yaml", "--weights", "scratch", "-o", tmp_path / "run"]
    (tmp_path / "é.yaml").write_text(text.replace('"behavior"', '"behaviour"'))
    assert emplan(*command) == 2
    assert "Did you mean behavior?" in capsys.readouterr().err
    (tmp_path / "é.yaml").write_text(text, "utf-16")
    assert emplan(*command) == 0
    advisor = Advisor(BehaviorCheckpoint.load(tmp_path / "run/weights.safetensors"))
    with pytest.raises(InputError, match="not UTF-8"):
        advisor.decide(percept_of(Dataset(toy)[0]), b"caf\xe9".decode(errors="surrogateescape"))


def test_rare_answers_are_drawn_more_often(toy):
    lessons = Lessons([toy], "train")
    weights, pairs = lessons.weights(1.0), lessons.paths * 4 + lessons.speeds
    np.testing.assert_allclose([weights[pairs == pair].sum() for pair in np.unique(pairs)], weights.size / 4, 1e-5)


def test_the_bundled_recipes_name_their_models():
    assert "SmolLM2-135M" in load_behavior_recipe("small").behavior.language_model
    assert load_behavior_recipe("paper").behavior.view_size == (448, 448)
