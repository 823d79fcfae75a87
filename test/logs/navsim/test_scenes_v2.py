"""From raw logs and maps to what NAVSIM v2's devkit computed, trajectory by trajectory."""

import numpy as np
import pytest

from emplan_ros.core.geometry import rotate, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.navsim.log import CurrentFrame, Log
from emplan_ros.logs.navsim.pickles import load_plain
from emplan_ros.logs.navsim.scenes import logged_scenes
from emplan_ros.scoring import Scene, cpu, explain, packing, score, scorer
from emplan_ros.scoring.aggregation import COLUMNS, table
from emplan_ros.scoring.metric import Metric
from emplan_ros.scoring.rules import work_shape
from emplan_ros.scoring.tracker import to_plans
from test.navsim.download import download, goldens

REACTIVE = Metric("epdms", "reactive")


@pytest.fixture(scope="module", params=["slice", "whole"])
def built(request, shared):
    """Scenes as a dataset would store them, their poses in the map, and the devkit's results."""
    folder = download() if request.param == "slice" else shared("navsim")
    root = folder if request.param == "slice" else folder / "dataset"
    moments, expected = [], []
    for golden in goldens(folder):
        path = root / f"navsim_logs/mini/{golden['log_name']}.pkl"
        for file in (folder / "v2").glob(f"golden*/{golden['token']}.npz"):
            frames = load_plain(path)
            for frame in frames[9:] if file.parent.name == "golden_lights" else ():
                frame["traffic_lights"] = [(lane, not red) for lane, red in frame["traffic_lights"]]
            moments.append(CurrentFrame(Log(path, frames), golden["frame"]))
            expected.append(each := {**np.load(file), "candidates": golden["candidates"]})
            if request.param == "whole":  # the slice keeps only these parts
                each["idm_trajectories"] = golden["candidates"][each["idm_candidates"]]
                each["ref_trajectory"], each["idm_track"] = each["ref_trajectory"][5::5], each["idm_track"][::10]
    scenes = [each.scenes[REACTIVE] for batch in logged_scenes(moments, root / "maps", REACTIVE) for each in batch]
    return [Scene.from_arrays(scene.to_arrays()) for scene in scenes], [each.origin[:3] for each in moments], expected


def stacked(expected, key):
    return np.stack([each[key] for each in expected])


def share_equal(scores, rows):
    return (np.abs(table(scores, COLUMNS[:8]) - rows) <= 1e-3).all(-1).mean()


def test_log_replay_before_and_after_the_human_filter(built):
    scenes, _, expected = built
    scores = score(scenes, stacked(expected, "candidates"), metric="epdms")
    assert share_equal(scores, stacked(expected, "filtered")) >= 0.999
    assert share_equal(type(scores)(scores.unfiltered, scores.forgiven & False), stacked(expected, "raw")) >= 0.999
    ranges = stacked(expected, "hc_range")[:, :4]
    np.testing.assert_allclose(scores.unfiltered.comfort_range[:, :4], ranges, atol=2e-3)

    for name in ("nc", "dac", "ddc", "tlc", "ttc", "lk", "hc"):
        scene, candidate = (getattr(scores, name) < 1).nonzero()[0].tolist()
        assert any(text.startswith(f"{name.upper()}:") for text in explain(scenes[scene], scores[scene, candidate]))


def test_reactive_traffic(built):
    scenes, _, expected = built
    scores = score(scenes, stacked(expected, "idm_trajectories"), metric="epdms", traffic="reactive")
    assert share_equal(scores, stacked(expected, "idm_filtered")) >= 0.99


def test_pdm_closed_chooses_by_v2s_rules(built):
    for scene, pose, golden in zip(*built, strict=True):
        ours = to_world(pose, scene.extended.reference[5::5, :2])
        np.testing.assert_allclose(ours, golden["ref_trajectory"][:, :2], rtol=0, atol=1e-3)


def test_every_vehicle_is_where_the_devkit_drives_it(built):
    errors = []
    for scene, pose, golden in zip(*built, strict=True):
        traffic, plans = scene.extended.traffic, to_plans(golden["idm_trajectories"][None, :1]).numpy()
        batch, out = packing.pack([scene], Vehicle(), True, [traffic]), scorer._blank(plans)
        cpu._react_range(batch, packing.pack_traffic([traffic]), plans, out, np.empty((2, *work_shape(batch))), 0, 1)
        ours = rotate(batch.tracks.poses[traffic.vehicles & traffic.present, :41:10, :2].swapaxes(0, 1), pose[2])
        np.testing.assert_array_equal(np.isnan(ours[..., 0]), np.isnan(golden["idm_track"][..., 0]))
        errors += np.nanmax(np.linalg.norm(ours - golden["idm_track"][..., :2], axis=-1), 0).tolist()
    assert max(errors) < 1e-3
