"""From raw logs and maps to what the official devkit computed."""

from itertools import groupby

import numpy as np
import pytest

from emplan_ros.core.geometry import to_world, wrap
from emplan_ros.logs.navsim.log import CurrentFrame, Log
from emplan_ros.logs.navsim.scenes import logged_scenes, situation
from emplan_ros.scenes.bev import paint_bev
from emplan_ros.scenes.pdm_closed import propose
from emplan_ros.scenes.route import lanes_to_follow, repair_route
from emplan_ros.scoring import score
from emplan_ros.scoring.metric import Metric
from test.navsim.download import download, goldens


@pytest.fixture(scope="module", params=["slice", "whole"])
def built(request, shared):
    folder = download() if request.param == "slice" else shared("navsim")
    root = folder if request.param == "slice" else folder / "dataset"
    scenes = []
    for name, group in groupby(goldens(folder), lambda golden: golden["log_name"]):
        log, expected = Log(root / f"navsim_logs/mini/{name}.pkl"), list(group)
        [batch] = logged_scenes([CurrentFrame(log, golden["frame"]) for golden in expected], root / "maps", Metric())
        scenes += [(log, logged, golden) for logged, golden in zip(batch, expected, strict=True)]
    return scenes


def assert_same_poses(ours, theirs):
    np.testing.assert_allclose(ours[..., :2], theirs[..., :2], rtol=0, atol=1e-4)
    np.testing.assert_allclose(wrap(ours[..., 2] - theirs[..., 2]), 0, atol=1e-4)


def test_scores_are_the_devkits(built):
    scores = score(
        [logged.scenes[Metric()] for _, logged, _ in built], np.stack([golden["candidates"] for *_, golden in built])
    )
    ours, theirs = {}, {}
    for name in ("nc", "dac", "ep", "ttc", "comfort", "ddc", "pdms"):
        ours[name], theirs[name] = getattr(scores, name).numpy(), np.stack([golden[name] for *_, golden in built])
    assert np.all([np.abs(ours[name] - theirs[name]) <= 1e-3 for name in ours], axis=0).mean() >= 0.999
    assert ours["pdms"].mean() == pytest.approx(theirs["pdms"].mean(), abs=5e-4)


def test_routes_are_repaired_as_the_devkit_does(built):
    for log, logged, golden in built:
        route = repair_route(logged.road_map, log.route(logged.moment.frame), log.poses[logged.moment.frame])
        assert [block.id for block in route] == golden["route_roadblock_ids"].tolist()
        assert lanes_to_follow(route, log.poses[logged.moment.frame])[0].id == golden["start_lane_id"]


def test_pdm_closed_proposes_and_chooses_as_the_devkit_does(built):
    for log, logged, golden in built:
        now = situation(log, logged.moment.frame, logged.road_map)
        assert_same_poses(to_world(now.pose, propose(now)[0][:, -1]), golden["proposal_end_pose"])
        assert_same_poses(to_world(now.pose, logged.references[Metric()]), golden["ref_trajectory"][5:41:5])
        safe_progress = golden["ref_progress"] * golden["ref_scores"][:2].prod()
        assert logged.scenes[Metric()].reference_progress == pytest.approx(safe_progress, abs=1e-3)


def test_status_and_targets_are_transfusers(built):
    for log, logged, golden in built:
        frame = logged.moment.frame
        np.testing.assert_array_equal(log.status(frame), golden["status_feature"])
        assert_same_poses(log.human(frame), golden["future_trajectory"])
        # OpenCV's releases fill the edges of a clipped polygon differently.
        differing = paint_bev(logged.road_map, log.boxes(frame), log.poses[frame]) != golden["bev_semantic_map"]
        assert differing.mean() < 0.003
