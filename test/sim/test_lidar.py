import numpy as np
import shapely

from emplan_ros.core.geometry import box_corners, to_world
from emplan_ros.sim import lidar
from emplan_ros.sim.render.renderer import scenery
from emplan_ros.sim.render.streets import surfaces
from emplan_ros.sim.routes import courses
from emplan_ros.sim.world import World


def test_each_return_lies_on_a_surface_and_no_beam_passes_through_anything(monkeypatch):
    monkeypatch.setattr(lidar, "NOISE_M", 0.0)
    course = courses("val", 0, 1)[0]
    with World(course) as world:
        state = world.state
    points = lidar.Lidar(course.town).scan(state)[::7] + np.array(lidar.POSITION)
    places, z, road = to_world(state.pose, points[:, :2]), points[:, 2], surfaces(course.town)[0]
    actors = shapely.polygons(box_corners(state.actors.poses, state.actors.sizes[:, :2]))
    things = np.concatenate([actors, scenery(course.town).obstacles])
    heights = np.append(state.actors.sizes[:, 2], np.full(len(things) - len(actors), lidar.SCENERY_M))

    point, thing = shapely.STRtree(things).query(shapely.points(places), "dwithin", 0.01)
    on_a_thing = np.isin(np.arange(len(z)), point[z[point] < heights[thing] + 0.01])
    on_the_ground = abs(z - lidar.KERB_M * ~shapely.contains_xy(road, *places.T)) < 0.01
    on_a_kerb = shapely.dwithin(road.boundary, shapely.points(places), 0.01) & (z < lidar.KERB_M)
    assert (on_a_thing | on_the_ground | on_a_kerb).all()
    assert min((on_a_kerb & ~on_the_ground).sum(), (thing < len(actors)).sum(), (thing >= len(actors)).sum()) > 3

    eye = to_world(state.pose, np.array(lidar.POSITION[:2]))
    beams = shapely.linestrings(np.stack([np.broadcast_to(eye, places.shape), eye + 0.995 * (places - eye)], 1))
    beam, thing = shapely.STRtree(things).query(beams, "intersects")
    assert (heights[thing] < np.maximum(z[beam], lidar.POSITION[2])).all()
