import numpy as np

from emplan_ros.scenes.traffic import Boxes, ObjectKind, nearest, tracks


def boxes(poses, kind=ObjectKind.VEHICLE):
    count = len(poses)
    return Boxes(np.reshape(poses, (count, 3)), np.ones((count, 2)), np.full(count, kind), np.ones((count, 2)))


def test_missed_sightings_are_bridged_and_headings_take_the_short_way():
    seen = {2: [[10.0, 0, 3.0]], 6: [[30.0, 0, -3.0]]}
    objects = tracks([boxes(seen.get(n, [])) for n in range(11)], [["a"] * (n in seen) for n in range(11)], np.zeros(3))
    assert np.flatnonzero(np.isfinite(objects.poses[:, 0, 0])).tolist() == list(range(10, 31))
    np.testing.assert_allclose(objects.poses[15, 0], [15, 0, 3 + (2 * np.pi - 6) / 4], rtol=1e-6)


def test_an_object_seen_once_stays_unless_told_otherwise():
    frames, ids = [boxes([[5.0, 0, 0]] * (n == 4)) for n in range(11)], [["a"] * (n == 4) for n in range(11)]
    assert (tracks(frames, ids, np.zeros(3)).poses[:, 0, 0] == 5).all()
    assert np.isfinite(tracks(frames, ids, np.zeros(3), glimpses_stay=False).poses[:, 0, 0]).sum() == 1


def test_only_the_nearest_of_a_crowd_are_forecast():
    crowd = boxes([[x, 0.0, 0] for x in range(140, 10, -2)], ObjectKind.PEDESTRIAN)
    assert nearest(crowd, np.zeros(3)).poses[:, 0].tolist() == list(range(12, 62, 2))
