import re
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.core.settings import flatten
from emplan_ros.training.recipe import RECIPES, Recipe, load_recipe

MANUAL = (Path(__file__).parents[2] / "docs/training.md").read_text()


def test_the_bundled_recipes_load_and_the_stages_are_the_papers():
    of_behavior = ("small", "siglip", "paper")
    recipes = {path.stem: load_recipe(path.stem) for path in RECIPES.iterdir() if path.stem not in of_behavior}
    assert recipes.keys() == {"stage1", "stage1_v2", "stage2", "sim", "sim2", "bags", "adapt", "fit", "road"}
    assert replace(recipes["stage1"], preset=None) == Recipe(freeze_batch_norm=True)
    assert recipes["stage1_v2"] == replace(recipes["stage1"], labels=replace(Recipe().labels, epdms=True))
    assert (recipes["stage2"].learning_rate, recipes["stage2"].epochs, recipes["stage2"].batch_size) == (5e-5, 10, 32)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_overrides_change_one_setting_each(tmp_path, encoding):
    path = tmp_path / "ma recette é.yaml"
    path.write_bytes("\ufeff# réglages\r\nlosses: {map: '3', nc: 2}\r\n".encode(encoding))
    recipe = load_recipe(str(path), ["learning_rate=3e-4", "losses.nc=0", "policy.blind=true"])
    assert (recipe.learning_rate, recipe.losses.map, recipe.losses.nc, recipe.policy) == (3e-4, 3, 0, {"blind": True})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("batchsize=8", "Did you mean batch_size"),
        ("lr=1", "Did you mean learning_rate"),
        ("anchors=128", "Did you mean policy.anchors"),
        ("policy.ofsets=false", "Did you mean policy.offsets"),
        ("batch_size=0", ">= 1.*batch_size"),
        ("learning_rate=fast", "learning_rate"),
        ("learning_rate=.nan", "learning_rate"),
        ("learning_rate=0,001", "0,001 without a comma"),
        ("loses.map=1", "Did you mean losses.map"),
        ("losses=3", "losses"),
        ("targets.focal_gamma=0.5", "focal_gamma"),
        ("reward.nc=-1", "reward"),
        ("policy.map_size=[1,", "not a YAML mapping"),
    ],
)
def test_a_bad_override_is_explained(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("stage1", [override])


@pytest.mark.parametrize("text", [b"- a list", b"a: [", b"\xff\xfe\x00", b"3", b"", b"seed: 1\nseed: 2", b"# \xe9\n"])
def test_a_bad_file_is_named(tmp_path, text):
    (tmp_path / "bad.yaml").write_bytes(text)
    with pytest.raises(InputError, match=r"bad\.yaml"):
        load_recipe(str(tmp_path / "bad.yaml"))


def test_the_manual_has_every_setting_and_its_overrides_load():
    assert [
        key for key, _ in flatten(asdict(Recipe())) if not re.search(rf"[`.]{key.split('.')[-1]}[`=]", MANUAL)
    ] == []
    overrides = re.findall(r"\b[a-z_]+\.[a-z_]+=[^\s`]+", MANUAL)
    assert load_recipe("stage1", overrides) != Recipe()
