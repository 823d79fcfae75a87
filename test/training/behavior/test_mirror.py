import numpy as np

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.core.decision import PathState
from emplan_ros.core.rig import Rig
from emplan_ros.sim.rig import behavior_rig
from emplan_ros.training.behavior.features import LessonLoader
from emplan_ros.training.behavior.lessons import Lessons
from emplan_ros.training.behavior.mirror import MIRRORED_PATHS, is_symmetric, swapped_order


def test_a_mirrored_lesson_has_left_and_right_swapped(sim_lessons):
    lessons = Lessons([sim_lessons["train"]], "train")
    loader, rows = LessonLoader(lessons, BehaviorConfig(None, lane_ranges=True, panels=4)), np.arange(len(lessons))
    plain, mirrored = loader.batch(rows), loader.batch(rows, np.ones_like(rows))
    assert np.array_equal(mirrored.seen, plain.seen[:, :, [2, 1, 0, 3], :, ::-1])
    assert np.array_equal(mirrored.status, plain.status[:, [2, 1, 0, 3, 4, 5, 6]] * [1, 1, 1, 1, 1, -1, 1])
    ranges, others = (batch.measured[:, :140].reshape(len(rows), 10, 14) for batch in (plain, mirrored))
    np.testing.assert_allclose(others[..., :13], ranges[..., 12::-1], atol=1e-4)
    np.testing.assert_allclose(others[..., 13], ranges[..., 13], atol=1e-4)
    assert [PathState(path).side for path in MIRRORED_PATHS] == [-path.side for path in PathState]
    sided = [at for at, name in enumerate(lessons.fact_names) if "left" in name or "right" in name]
    assert sided == [at for at, other in enumerate(swapped_order(lessons.fact_names)) if at != other]


def test_a_rig_without_its_right_view_cannot_be_mirrored():
    assert is_symmetric(behavior_rig()) and not is_symmetric(Rig(behavior_rig().panels[:2], 0.0))
