from dataclasses import replace

import numpy as np
import pytest

from emplan_ros.core.geometry import project, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.maps import generate_town
from emplan_ros.sim.rollout import roll_out
from emplan_ros.sim.routes import SEEDS, seeded_course
from emplan_ros.sim.score import Referee
from emplan_ros.sim.state import Actors, Kind, Light, State
from emplan_ros.sim.world import World
from test.sim.avenue import avenue, moment

SEED = SEEDS["val"][0]
FRONT = Vehicle().front


class Approach:
    """An empty road to a traffic light, and a left turn there."""

    def __init__(self):
        self.town = town = generate_town(SEED)
        links = (link for line in town.stop_lines for link in town.links[line.lane.id] if line.signal)
        straight = (link for link in links if len(link.source.centre) == 2 and link.turn == "l" and link.yields_to)
        self.link = next(straight)
        self.lane = self.link.source
        self.course = Course("approach", SEED, town, (self.lane.edge, self.link.target.edge), 0, np.inf)
        self.expert = Expert(self.course)

    def state(self, before, speed, light=Light.GREEN, left=0.0, turned=0.0, actors=(), busy=()):
        """With the front bumper `before` the line. Actors are (kind, x, y, heading, speed) in the lane's frame."""
        place = self.lane.length - before - FRONT
        origin = self.lane.pose(place)
        sizes = {Kind.CAR: (4.5, 1.8, 1.5), Kind.PEDESTRIAN: (0.5, 0.5, 1.7)}
        rows = [(1, kind, *to_world(origin, np.array(pose)), *sizes[kind], pace, 0, 1) for kind, *pose, pace in actors]
        ego = CarState(*to_world(origin, np.array([0, left, turned])), speed)
        lights = np.full(len(self.town.stop_lines), light)
        return State(0.0, ego, place, Actors.from_rows(rows), lights, frozenset(busy))

    def plan(self, *arguments, **keywords):
        return self.expert.plan(self.state(*arguments, **keywords))


@pytest.fixture(scope="module")
def road():
    return Approach()


def test_it_stops_short_of_a_red_light_waits_and_pulls_away_on_green(road):
    stop = road.plan(12, 5, Light.RED)
    assert 7 < stop[-1, 0] < 11
    assert stop[-1, 0] - stop[-2, 0] < 0.3
    assert not road.plan(3, 0, Light.RED).any()
    assert road.plan(3, 0, Light.GREEN)[-1, 0] > 8


def test_it_stops_for_yellow_only_if_it_can_do_so_gently(road):
    assert road.plan(20, 7, Light.YELLOW)[-1, 0] < 20
    assert road.plan(3, 7, Light.YELLOW)[-1, 0] > 10


def test_it_waits_for_oncoming_traffic_before_turning_left(road):
    assert not road.plan(3, 0, busy=road.link.yields_to).any()


def test_it_stops_for_a_standing_car_and_for_someone_walking_in_but_not_away(road):
    assert road.plan(60, 6, actors=[(Kind.CAR, 22, 0, 0, 0)])[-1, 0] + FRONT < 22 - 4.5 / 2 - 2
    assert road.plan(60, 6, actors=[(Kind.PEDESTRIAN, 20, -4, np.pi / 2, 1.3)])[-1, 0] + FRONT < 18
    assert road.plan(60, 6, actors=[(Kind.PEDESTRIAN, 20, -4, -np.pi / 2, 1.3)])[-1, 0] > 25


def test_with_one_picture_it_waits_for_someone_in_the_next_lane_who_walks_away(road):
    side = road.town.inwards
    state = road.state(60, 6, actors=[(Kind.PEDESTRIAN, 20, 3.2 * side, side * np.pi / 2, 1.3)])
    assert road.expert.plan(state)[-1, 0] + FRONT < 18 < 23 < road.expert.plan(state, cruise_speed=6)[-1, 0]


def test_its_first_second_hardly_depends_on_the_leaders_speed(road):
    plans = [road.plan(60, 8, actors=[(Kind.CAR, 34, 0, 0, speed)]) for speed in (0, 8)]
    assert abs(plans[0][1, 0] - plans[1][1, 0]) < 0.5


@pytest.mark.parametrize("cruise_speed", [None, 11.0])
def test_hard_braking_is_not_undone_in_one_moment_of_empty_road(road, cruise_speed):
    state = road.state(80, 6)
    braking = road.expert.plan(replace(state, ego=state.ego._replace(acceleration=-3)), cruise_speed)
    assert braking[0, 0] < 6 / 2 < road.expert.plan(state, cruise_speed)[0, 0]
    assert braking[-1, 0] > 12


def test_with_a_cruising_speed_it_tends_to_it_and_follows_a_leader_by_its_speed(road):
    def reach(cruise_speed, *actors):
        return road.expert.plan(road.state(95, 8, actors=actors), cruise_speed)[-1, 0]

    assert reach(4) < 30 and reach(8) == pytest.approx(32, abs=0.3) and reach(12) > 33.5
    assert reach(8, (Kind.CAR, 22, 0, 0, 8)) > 31 and reach(8, (Kind.CAR, 22, 0, 0, 0)) < 14


def test_it_does_not_change_lanes_into_a_car_alongside(road):
    assert road.plan(60, 6, left=3.5)[-1, 1] < -2.5
    assert abs(road.plan(60, 6, left=3.5, actors=[(Kind.CAR, 2, 0, 0, 6)])[-1, 1]) < 0.5


def test_from_any_state_it_sets_off_along_its_heading_and_returns_to_the_lane(road):
    random = np.random.default_rng(0)
    for _ in range(200):
        state = road.state(60, random.uniform(2, 11), left=random.uniform(-2, 2), turned=random.uniform(-0.3, 0.3))
        plan = road.expert.plan(state)
        assert abs(np.arctan2(plan[0, 1], plan[0, 0])) < 0.2
        assert abs(plan[0, 0] - state.ego.speed / 2) < 0.4
        assert project(road.course.line, to_world(state.pose, plan[-1]))[1] < 0.3


def test_it_drives_whole_routes_through_every_scenario_without_an_infraction():
    happened = set()
    for seed in (SEED + 3, SEED + 8, SEED + 13):
        course = seeded_course(seed)
        referee = Referee(course.town, course.line)
        with World(course) as world:
            for state in roll_out(world, Expert(course).plan, 5):
                referee.watch(state, world.contacts())
                if referee.ending:
                    break
        assert referee.score().driving_score == 100, referee.score()
        happened |= {name for name, _ in world.scenarios}
    assert happened == {"braking leader", "cut-in", "slow leader", "crossing pedestrian", "unprotected turn"}


def test_with_a_cruising_speed_it_edges_past_a_car_that_reaches_into_its_lane_and_stops_for_one_that_blocks_it():
    expert = Expert(avenue())
    passing, blocked = (expert.plan(moment((Kind.CAR, 26, left, 0)), 8.0) for left in (-1.7, -0.8))
    assert passing[-1, 0] > 30 and 2.3 / 2 + 1.85 / 2 - 1.7 + 0.2 < passing[-1, 1] < 1
    assert blocked[-1, 0] + FRONT < 26 - 4.5 / 2 and abs(blocked[-1, 1]) < 0.3
