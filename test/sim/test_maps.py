import gzip

import numpy as np
import pytest
import shapely

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import to_local, wrap
from emplan_ros.sim.maps import generate_town, load_town
from emplan_ros.sim.routes import SEEDS

SEED = SEEDS["val"][0]
STRAIGHT_ROAD = """<?xml version="1.0"?>
<OpenDRIVE><header revMajor="1" revMinor="4"/>
<road name="Rue d'été" length="200" id="1" junction="-1">
<planView><geometry s="0" x="1000" y="-50" hdg="0" length="200"><line/></geometry></planView>
<lanes><laneSection s="0"><center><lane id="0" type="none"/></center>
<right><lane id="-1" type="driving"><width sOffset="0" a="4" b="0" c="0" d="0"/></lane></right>
</laneSection></lanes></road></OpenDRIVE>"""


def test_a_town_has_bends_both_kinds_of_road_and_both_kinds_of_junction():
    town = generate_town(SEED)
    roads = [lanes[0] for lanes in town.edges.values()]
    assert {len(lanes) for lanes in town.edges.values()} == {1, 2}
    assert any(lane.length > 1.2 * np.hypot(*(lane.centre[-1] - lane.centre[0])) for lane in roads)
    assert {bool(line.signal) for line in town.stop_lines} == {True, False}
    assert {lane.kind for lane in town.lanes.values()} == {"driving", "shoulder", "pavement", "crossing"}


def test_every_way_through_a_junction_is_joined_up_and_on_the_roadway():
    town = generate_town(SEED)
    roadway = shapely.union_all([shapely.Polygon(outline) for outline in town.junctions]).buffer(0.1)
    for link in (link for links in town.links.values() for link in links):
        assert np.allclose(link.source.centre[-1], link.via[0].centre[0], atol=0.02)
        assert np.allclose(link.via[-1].centre[-1], link.target.centre[0], atol=0.02)
        assert roadway.contains(shapely.LineString(link.via[0].centre))


def test_the_seed_decides_the_town():
    first, again, other = (generate_town.__wrapped__(seed) for seed in (SEED, SEED, SEED + 1))
    assert np.array_equal(np.vstack(first.junctions), np.vstack(again.junctions))
    assert not np.array_equal(first.junctions[0], other.junctions[0])


def test_a_sumo_map_loads_from_any_path(tmp_path):
    town, path = generate_town(SEED), tmp_path / "ma ville, été.net.xml.gz"
    path.write_bytes(gzip.compress(town.network))
    loaded = load_town(path)
    assert loaded.edges.keys() == town.edges.keys()
    assert np.allclose([line.ends for line in loaded.stop_lines], [line.ends for line in town.stop_lines], atol=0.1)


def test_an_opendrive_map_keeps_its_coordinates(tmp_path):
    path = tmp_path / "ROAD.XODR"
    path.write_text(STRAIGHT_ROAD, encoding="utf-8")
    ((lane,),) = load_town(path).edges.values()
    assert lane.width == 4
    assert np.allclose(lane.centre[[0, -1]], [[1000, -52], [1200, -52]], atol=0.05)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("town.osm", b"", "not a map"),
        ("town.xodr.gz", b"plain", "cannot be unpacked"),
        ("town.xodr", STRAIGHT_ROAD.encode()[:200], "SUMO cannot read"),
        ("town.net.xml", b"<routes/>", "SUMO cannot read"),
    ],
)
def test_a_bad_map_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: {message}"):
        load_town(tmp_path / name)


def test_towns_have_tight_corners_narrow_lanes_fast_roads_and_traffic_on_either_side():
    towns = [generate_town(SEED + number) for number in range(20)]
    lanes = [lane for town in towns for lanes in town.edges.values() for lane in lanes]
    assert min(lane.width for lane in lanes) == 3.2 and max(lane.speed_limit for lane in lanes) > 18
    assert {town.inwards for town in towns} == {1, -1}
    radii = []
    for town in towns:
        for link in (link for links in town.links.values() for link in links if link.turn in "lr"):
            turned = wrap(link.target.pose(0)[2] - link.source.pose(np.inf)[2])
            assert link.across == (turned * town.inwards > 0)
            radii.append(sum(via.length for via in link.via) / abs(turned))
        lane = next(iter(town.edges.values()))[-1]
        oncoming = town.edges[lane.edge[2:] + lane.edge[:2]][-1]
        assert to_local(lane.pose(0), oncoming.pose(np.inf))[1] * town.inwards > 3
    assert np.mean((np.array(radii) > 4) & (np.array(radii) < 6)) > 0.05
