from dataclasses import replace

import numpy as np
import pytest
import torch

from emplan_ros.core.observation import EgoState
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.lidar.body import SelfFilter
from emplan_ros.lidar.tracker import ObstacleTracker
from emplan_ros.scenes.hindsight import DRIVEN_TIMES, hindsight_scene, read_sweep
from emplan_ros.scoring import Scene, known_scores, score
from emplan_ros.training.batches import PolicyBatch
from emplan_ros.training.labels import label
from emplan_ros.training.losses import rule_losses
from emplan_ros.training.recipe import Labelling
from test.scenes.hindsight.street import ORIGIN, scan


def path(speed, left=0.0):
    """At a steady speed, and `left` metres aside after the first 10."""
    x = speed * WAYPOINT_TIMES
    share = np.minimum(x / 10, 1)
    return np.column_stack([x, left * share**2 * (3 - 2 * share), np.arctan(left * 0.6 * share * (1 - share))])


def waiting_scene(points, until_s=5.0):
    sweep = read_sweep(points.T, ORIGIN[:2], np.zeros(3), SelfFilter(Vehicle()), ObstacleTracker(), 0)
    sweeps = [(time, sweep) for time in np.arange(-2, until_s + 0.1, 0.2)]
    ego = EgoState(np.zeros(3), np.array([4.0, 0]), np.zeros(2))
    scene = hindsight_scene(sweeps, np.zeros((len(DRIVEN_TIMES), 3)), ego, Vehicle())
    return Scene.from_arrays(scene.to_arrays())


@pytest.fixture(scope="module")
def van_ahead():
    return scan([(16, 21, -1.2, 1.2, 2.5)])


@pytest.fixture(scope="module")
def blind_on_the_left(van_ahead):
    return waiting_scene(van_ahead[van_ahead[:, 1] < 0.2 * van_ahead[:, 0]])


def judge(scene, *paths):
    scores = score([scene], np.array([paths]))
    return scores[0], known_scores([scene], scores)


def test_faults_and_passes_that_were_seen_are_known(van_ahead):
    scores, known = judge(waiting_scene(van_ahead), path(1.5), path(5), path(4, -5.5))
    assert scores.nc.tolist() == [1, 0, 1] and scores.dac.tolist() == [1, 1, 0]
    assert known.nc.all() and known.pdms.all() and not known.red_light.any()


def test_pdms_holds_time_to_collision_against_nobody_where_the_driver_fails_it(van_ahead):
    scene = waiting_scene(van_ahead)
    disputed = replace(scene, sight=replace(scene.sight, disputed=np.ones(1, bool)))
    scores = score([scene, disputed], np.array([[path(2.6), path(5)]] * 2))
    assert scores.nc.tolist() == [[1, 0], [1, 0]] and scores.ttc[0, 0] == 0
    assert (scores.pdms[1] - scores.pdms[0]).tolist() == pytest.approx([5 / 12, 0])
    assert known_scores([scene, disputed], scores).ttc.tolist() == [[True, True], [False, False]]


def test_what_was_not_seen_is_unknown(van_ahead, blind_on_the_left):
    scores, known = judge(blind_on_the_left, path(4, 3.5), path(5))
    assert scores.nc.tolist() == [1, 0]
    assert known.nc.tolist() == known.pdms.tolist() == [[False, True]]
    assert not judge(waiting_scene(van_ahead, until_s=2), path(1.5))[1].nc


def test_road_too_far_away_to_show_a_kerb_is_unknown():
    scores, known = judge(waiting_scene(scan()), path(7, 3))
    assert scores.dac == 1 and known.nc and not known.dac and not known.pdms


def test_labels_mask_the_unknown_and_heed_where_the_driver_waited(blind_on_the_left):
    poses, scene = torch.tensor(np.array([[path(4, 3.5), path(2.5)]])).float(), blind_on_the_left
    batch = PolicyBatch(*[None] * len(PolicyBatch._fields))._replace(
        expert=torch.zeros(1, 8, 3), simulated=torch.tensor([False])
    )
    lenient = label(poses, None, batch, [scene], Labelling(red_lights=False, wrong_way=False), Vehicle())
    assert lenient.judged[0, 0].tolist() == [False] * 4 + [True]
    logits = torch.zeros(1, 2, 5, requires_grad=True)
    rule_losses(logits, lenient.rules, lenient.judged, 2.0).sum().backward()
    assert not logits.grad[0, 0, :4].any() and logits.grad[0, 1, 0] < 0

    scene = replace(scene, velocity=np.zeros(2))
    strict = label(poses, None, batch, [scene], Labelling(), Vehicle())
    assert strict.judged[0, :, 0].all() and not strict.rules[0, :, 0].any()
