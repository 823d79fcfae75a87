from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import sumo

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import arc_lengths, project
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.routes import DRIVES_A_SEED, SEEDS, courses, drive_seeds, seeded_course

SEED = SEEDS["val"][0]


@pytest.fixture
def town_file(tmp_path):
    path = tmp_path / "town.net.xml"
    path.write_bytes(generate_town(SEED).network)
    return path


def test_no_seed_that_a_user_can_ask_for_is_in_two_splits():
    spans = [(drive_seeds(split, 0, 1)[0], drive_seeds(split, 9999, DRIVES_A_SEED)[-1]) for split in SEEDS]
    assert all(first[1] < second[0] for first, second in combinations(spans, 2))
    assert drive_seeds("train", 0, DRIVES_A_SEED)[-1] < drive_seeds("train", 1, 1)[0]
    for seed, count in ((-1, 1), (10_000, 1), (0, 0), (0, DRIVES_A_SEED + 1)):
        with pytest.raises(InputError):
            drive_seeds("train", seed, count)


def test_routes_are_long_and_unbroken_and_change_lanes_well_before_junctions():
    changes = 0
    for seed in range(SEED, SEED + 30):
        course = seeded_course(seed, generate_town(SEED))
        assert arc_lengths(course.line)[-1] >= 500
        steps = np.diff(course.line, axis=0)
        assert np.abs(np.diff(np.unwrap(np.arctan2(steps[:, 1], steps[:, 0])))).max() < 0.7
        for stretch in course.stretches:
            if stretch.entry is not stretch.exit:
                changes += 1
                assert project(stretch.line, stretch.exit.pose(stretch.exit.length - 30))[1] < 0.1
    assert changes > 3


@pytest.mark.parametrize(
    "point", ['<waypoint x="{}" y="{}" yaw="{}"/>', '<waypoints><position x="{}" y="{}"/></waypoints>']
)
def test_a_routes_file_is_read_in_carlas_frame(tmp_path, town_file, point):
    wanted = seeded_course(SEED)
    poses = [stretch.exit.pose(stretch.exit.length - 20) for stretch in wanted.stretches]
    points = "".join(point.format(x, -y, -np.degrees(heading)) for x, y, heading in poses)
    (tmp_path / "routes.xml").write_text(f'<routes><route id="7">{points}</route></routes>')
    (course,) = courses("val", 0, 20, town_file, tmp_path / "routes.xml")
    assert course.name == "route-7"
    assert course.edges[:-1] == wanted.edges
    assert np.hypot(*(course.line[0] - poses[0][:2])) < 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<routes>", "not a CARLA leaderboard"),
        ("<routes/>", "needs <route>"),
        ('<route><waypoint x="a" y="0"/></route>', "not a CARLA leaderboard"),
        ('<route><waypoint x="9e3" y="0"/><waypoint x="9e3" y="9"/></route>', "on no lane"),
        ('<route><waypoint X="1" y="0"/></route>', "a waypoint has no 'x'"),
        ('<routes><route town="A"/><route town="B"/></routes>', "routes for A, B, and none for town"),
        pytest.param("<route>" + '<waypoint x="1" y="0"/>' * 10_001 + "</route>", "over 10,000", id="endless"),
    ],
)
def test_a_bad_routes_file_is_refused(tmp_path, town_file, text, message):
    (tmp_path / "routes.xml").write_text(text)
    with pytest.raises(InputError, match=f"routes.xml.*{message}"):
        courses("val", 0, 1, town_file, tmp_path / "routes.xml")


def test_town05_long_passes_each_waypoint(shared):
    path = shared("data/carla/routes_town05_long.xml")
    found = courses("val", 0, 20, shared("data/carla/Town05.xodr.gz"), path)
    assert len(found) == 10
    for course, route in zip(found, ElementTree.parse(path).iter("route"), strict=True):
        waypoints = np.array([[float(point.get("x")), -float(point.get("y"))] for point in route.iter("waypoint")])
        assert project(course.line, waypoints[1:-1])[1].max() < 7.5  # the lane is ours to choose
        assert np.hypot(*(course.line[[0, -1]] - waypoints[[0, -1]]).T).max() < 25  # some lie inside junctions
        assert course.length < 1.3 * arc_lengths(waypoints)[-1]  # route 24 circles a block between two waypoints


def test_routes_on_a_real_map_take_no_u_turn_or_hairpin():
    for course in courses("val", 0, 25, Path(sumo.SUMO_HOME, "tools/game/bs3d/bs.net.xml")):
        assert not any(stretch.link.turn in "tT" for stretch in course.stretches[:-1])
        steps = np.diff(course.line[::5], axis=0)
        headings = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
        assert np.abs(headings[4:] - headings[:-4]).max() < np.radians(150)


def test_the_maps_of_a_folder_share_the_routes(tmp_path):
    with pytest.raises(InputError, match="holds no map"):
        courses("val", 0, 4, tmp_path)
    for name, seed in (("a.net.xml", SEED), ("B.NET.XML", SEED + 1)):
        (tmp_path / name).write_bytes(generate_town(seed).network)
    (tmp_path / "README.md").write_text("Sources and licences")
    assert sorted(course.town.name for course in courses("val", 0, 4, tmp_path)) == ["B", "B", "a", "a"]
