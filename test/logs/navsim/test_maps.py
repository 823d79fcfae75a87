import sqlite3
from contextlib import closing

import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.logs.navsim.maps import load_map
from test.navsim.download import copy_of, download

CITY = "us-nv-las-vegas-strip"


@pytest.fixture
def maps(tmp_path):
    return copy_of(download(), tmp_path, 0) / "maps"


def change(maps, statement):
    with closing(sqlite3.connect(next((maps / CITY).glob("*/map.gpkg")))) as database:
        database.executescript(statement)


def test_a_city_is_indexed_once_under_either_name(maps):
    assert load_map(maps, CITY) is load_map(maps, "las_vegas")


def test_an_incomplete_connector_elsewhere_in_the_city_does_no_harm(maps):
    whole = load_map(download() / "maps", CITY)
    lost = whole.connectors[0].id
    change(maps, f"DELETE FROM gen_lane_connectors_scaled_width_polygons WHERE lane_connector_fid = {lost}")
    assert [lane.id for lane in load_map(maps, CITY).connectors] == [lane.id for lane in whole.connectors[1:]]


def test_what_is_missing_is_named(maps):
    with pytest.raises(InputError, match="no map of sg-one-north"):
        load_map(maps, "sg-one-north")
    with pytest.raises(InputError, match="NUPLAN_MAPS_ROOT"):
        load_map(maps.parent, CITY)
    change(maps, "DROP TABLE carpark_areas; DELETE FROM gpkg_contents WHERE table_name = 'carpark_areas'")
    with pytest.raises(InputError, match=r"map\.gpkg is not a whole nuPlan map.*carpark_areas"):
        load_map(maps, CITY)
