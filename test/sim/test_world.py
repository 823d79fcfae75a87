from itertools import combinations, islice

import numpy as np
import pytest
import shapely

from emplan_ros.core.geometry import box_corners, to_local, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState, advance
from emplan_ros.sim import traffic
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.odometry import NoisyOdometry
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.routes import SEEDS, seeded_course
from emplan_ros.sim.signals import Signals
from emplan_ros.sim.state import Kind, Light
from emplan_ros.sim.sumo import EGO, libsumo
from emplan_ros.sim.world import World

SEED = SEEDS["val"][0]


@pytest.fixture
def avenue(monkeypatch):
    """An empty world with the ego 70 m along the right lane of an avenue, and that avenue's lanes."""
    monkeypatch.setattr(traffic, "_DENSITIES", (0, 0))
    town = generate_town(SEED)
    lanes = max((lanes for lanes in town.edges.values() if len(lanes) == 2), key=lambda lanes: lanes[0].length)
    with World(Course("avenue", SEED, town, (lanes[0].edge,), 70, 30)) as world:
        yield world, *lanes


def beside(lane, along, left):
    return CarState(*to_world(lane.pose(along), np.array([0, left, 0])))


def test_a_contact_across_a_lane_line_is_found_though_sumo_has_the_cars_in_different_lanes(avenue):
    world, right, left = avenue
    car = world.traffic.add(left, 74, standing=True)
    world.place_ego(beside(right, 70, 0))
    assert car.present
    assert not len(world.contacts())
    state = world.place_ego(beside(right, 70, right.width / 2 - 0.1))
    assert (libsumo.vehicle.getLaneID(EGO), car.lane) == (right.id, left.id)
    assert state.actors.ids[world.contacts()].tolist() == [car.id]


@pytest.mark.parametrize(("overhang", "passes"), [(0.0, True), (1.8, False)])
def test_traffic_in_the_next_lane_stops_only_for_an_ego_that_hangs_into_it(avenue, overhang, passes):
    world, right, left = avenue
    car = world.traffic.add(left, 15)
    for _ in range(100):
        world.place_ego(beside(right, 70, overhang))
        assert not len(world.contacts())
    assert (car.along > 75) == passes


def test_traffic_stops_for_someone_crossing(avenue):
    world, right, left = avenue
    car = world.traffic.add(left, 10)
    kerbs = to_world(left.pose(55), np.array([[0, -5.0], [0, 9.0]]))
    walker = world.pedestrians.add_crosser(*kerbs, 0, cue_m=100)
    gaps, speeds = [], []
    for _ in range(90):
        world.place_ego(beside(right, 70, 0))
        gaps.append(abs(car.path[0] - walker.centre))
        speeds.append(car.speed)
    assert walker.along > 5
    assert min(gaps) > 2
    assert min(speeds) < speeds[0] / 2


def test_the_ego_moves_by_the_scorers_model_and_does_not_reverse(avenue):
    world = avenue[0]
    for _ in range(10):
        expected = advance(world.state.ego, 1.0, 0.05)
        assert world.step(1.0, 0.05).ego == pytest.approx(expected, abs=1e-12)
    states = [world.step(-50, 0) for _ in range(20)]
    assert states[-1].ego.speed == 0
    assert all(to_local(states[0].pose, state.pose)[0] >= 0 for state in states)


def test_a_second_world_is_refused(avenue):
    with pytest.raises(RuntimeError, match="one World"):
        World(avenue[0].course)


def test_a_drive_repeats_exactly():
    def drive():
        course = seeded_course(SEED)
        with World(course) as world:
            return next(islice(roll_out(world, Expert(course).plan, 5), 150, None))

    first, second = drive(), drive()
    assert first.ego == second.ego
    assert len(first.actors.ids) > 5
    assert np.array_equal(first.actors.poses, second.actors.poses)


def test_crossing_streams_are_never_let_in_together_and_each_gets_its_turn():
    town = generate_town(SEED)
    signals = Signals(town, np.random.default_rng(0))
    lights = np.array([signals.lights(time) for time in np.arange(0, 120, 0.5)])
    ways = [
        (index, shapely.LineString(link.via[0].centre), line.lane.pose(np.inf)[2])
        for index, line in enumerate(town.stop_lines)
        for link in town.links[line.lane.id]
        if line.signal
    ]
    crossing = [
        (first, second)
        for (first, one, heading), (second, other, other_heading) in combinations(ways, 2)
        if abs(np.sin(heading - other_heading)) > 0.7 and one.intersects(other)
    ]
    assert crossing
    assert all(((lights[:, first] == Light.RED) | (lights[:, second] == Light.RED)).all() for first, second in crossing)
    assert all(set(lights[:, index]) == {Light.GREEN, Light.YELLOW, Light.RED} for index, *_ in ways)
    assert not ((lights[:-1] == Light.GREEN) & (lights[1:] == Light.RED)).any()


def test_a_vehicle_that_the_ego_holds_up_is_not_taken_away(avenue):
    world, right, left = avenue
    car = world.traffic.add(left, 40)
    for _ in range(1100):
        world.place_ego(beside(right, 70, 1.8))
    assert car.present and car.standing_s > 95


def test_drivers_learn_of_a_turn_only_at_the_junction():
    town = generate_town(SEED)
    ways = next(ways for ways in town.links.values() if {"s", "r"} <= {way.turn for way in ways})
    straight, turn = (next(way for way in ways if way.turn == letter) for letter in "sr")
    lane = turn.source
    with World(Course("turn", SEED, town, (lane.edge, turn.target.edge), lane.length - 40, np.inf)) as world:
        believed = {}
        for before in range(40, 4, -1):
            world.place_ego(beside(lane, lane.length - before, 0))
            believed[before] = libsumo.vehicle.getRoute(EGO)[libsumo.vehicle.getRouteIndex(EGO) + 1]
    assert (believed[30], believed[10], believed[5]) == (straight.target.edge, straight.target.edge, turn.target.edge)


@pytest.mark.parametrize("careless", [False, True])
def test_only_a_careless_person_steps_out_before_a_fast_car(avenue, careless):
    world, right, _ = avenue
    world.place_ego(beside(right, 70, 0)._replace(speed=10.0))
    walker = world.pedestrians.add_crosser(*to_world(right.pose(88), np.array([[0, -2.0], [0, 9.0]])), 0, cue_m=100)
    walker.careless = careless
    world.place_ego(beside(right, 71, 0)._replace(speed=10.0))
    assert (walker.along > 0) == careless


def test_parked_cars_stand_clear_of_every_lane():
    course, parked = seeded_course(SEED + 3), set()
    lanes = shapely.STRtree([lane.outline for lane in course.town.lanes.values() if lane.kind == "driving"])
    with World(course) as world:
        for state in islice(roll_out(world, Expert(course).plan, 5), 0, 400, 50):
            standing = state.actors[~state.actors.on_road & (state.actors.kinds != Kind.PEDESTRIAN)]
            outlines = shapely.polygons(box_corners(standing.poses, standing.sizes[:, :2]))
            assert not lanes.query(shapely.buffer(outlines, -0.15), "intersects").size
            parked |= {*standing.ids}
    assert len(parked) > 10


def test_a_cyclist_rides_slowly_and_near_the_kerb(avenue):
    world, right, left = avenue
    cyclist = world.traffic.add(right, 15, standing=True, kind=Kind.CYCLIST)
    cyclist.wish = np.inf
    for _ in range(70):
        world.place_ego(beside(left, 90, 0))
    centre = np.array([cyclist.centre.real, cyclist.centre.imag])
    assert 3 < cyclist.speed < 6.6
    assert to_local(right.pose(cyclist.along), centre)[1] == pytest.approx(-0.7, abs=0.15)


def test_odometry_wanders_while_the_car_moves_and_rests_when_it_does():
    odometry = NoisyOdometry(Vehicle(), np.random.default_rng(0))
    moving = [odometry.read(CarState(float(step), 0, 0, 10.0)) for step in range(5000)]
    assert np.std([each.pose[1] for each in moving]) == pytest.approx(0.1, rel=0.3)
    assert np.std([each.speed for each in moving]) == pytest.approx(0.03, rel=0.1)
    first, second = (odometry.read(CarState(5000.0, 0, 0, 0.0)) for _ in range(2))
    assert np.array_equal(first.pose, second.pose) and (second.speed, second.yaw_rate) == (0, 0)


def test_someone_whom_the_ego_has_touched_walks_on(avenue):
    world, right, _ = avenue
    walker = world.pedestrians.add_crosser(*to_world(right.pose(74), np.array([[0, -2.0], [0, 9.0]])), 0, cue_m=100)
    walker.along = 3.0
    for _ in range(30):
        world.place_ego(beside(right, 70, 0))
    assert walker.along > 6 and not len(world.contacts())
