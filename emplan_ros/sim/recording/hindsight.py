"""What the scorer needs of a simulated moment: the roads, the traffic's next five seconds, and the red lights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import shapely

from emplan_ros.core.geometry import to_local
from emplan_ros.core.observation import EgoState
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes import roads
from emplan_ros.scenes.pdm_closed import Situation
from emplan_ros.scenes.traffic import forecast, tracks
from emplan_ros.scoring import Objects, Scene
from emplan_ros.scoring.scene import OBJECT_STEPS, STEPS, StopLines
from emplan_ros.sim.course import Course
from emplan_ros.sim.state import Light, State
from emplan_ros.sim.town import Town, TownLane

_REACH_M, _REACH_S = 55.0, 4.5  # further than the car gets in four seconds
_SEAM_M, _DETAIL_M = 0.08, 0.05  # surfaces overlap by more than simplifying them takes away
_FRAME_EVERY = 5  # steps, as in NAVSIM's logs


@lru_cache(maxsize=2)
def road_map(town: Town) -> roads.RoadMap:
    def lane_of(lane: TownLane) -> roads.Lane:
        baseline = shapely.get_coordinates(shapely.LineString(lane.centre).simplify(_DETAIL_M))
        return roads.Lane(lane.id, _largest(lane.outline).simplify(_DETAIL_M), baseline)

    def surface(shapes: Sequence[shapely.Polygon]) -> shapely.Geometry:
        return shapely.union_all(shapely.buffer(shapes, _SEAM_M, join_style="mitre")).simplify(_DETAIL_M)

    edges = {edge: lanes for edge, lanes in town.edges.items() if all(lane.length for lane in lanes)}
    inside = [lane for lane in town.lanes.values() if lane.kind == "driving" and lane.internal and lane.length]
    blocks = [
        roads.Block(edge, _largest(surface([lane.outline for lane in lanes])), [lane_of(lane) for lane in lanes])
        for edge, lanes in edges.items()
    ]
    blocks += [roads.Block(lane.id, lane.outline, [lane_of(lane)], is_connector=True) for lane in inside]
    junctions = surface([*map(shapely.Polygon, town.junctions), *(lane.outline for lane in inside)])
    pavements = [lane.outline for lane in town.lanes.values() if lane.kind == "pavement" and lane.length]
    walkways = [_largest(shape).simplify(_DETAIL_M) for shape in (*pavements, *map(shapely.Polygon, town.corners))]
    return roads.RoadMap(blocks, shapely.get_parts(junctions), walkways)


def _reach(state: State) -> float:
    return max(_REACH_M, _REACH_S * state.ego.speed)


def _largest(shape: shapely.Geometry) -> shapely.Polygon:
    return max(shapely.get_parts(shape), key=shapely.area)


class Hindsight:
    """Of one drive, whose states are a step apart. The traffic's future is what it did around the car that drove."""

    def __init__(self, course: Course, states: Sequence[State], vehicle: Vehicle) -> None:
        self.roads = road_map(course.town)
        self.steps = range(len(states) - OBJECT_STEPS + 1)  # those that have a future
        self._course, self._states, self._vehicle = course, states, vehicle
        self._route_lanes = {lane.id for edge in course.edges for lane in course.town.edges[edge]} | {
            via.id
            for edge, following in zip(course.edges, course.edges[1:], strict=False)
            for lane in course.town.edges[edge]
            for link in course.town.links[lane.id]
            for via in link.via * (link.target.edge == following)
        }
        self._line_ends = np.reshape([line.ends for line in course.town.stop_lines], (-1, 2, 2))
        self._futures: dict[int, Objects] = {}

    def situation(self, state: State, ego: EgoState) -> Situation:
        """As PDM-Closed sees it: a red light closes the way through its junction, and yellow does not."""
        leg = self._course.leg(state.place)
        line = leg.at(leg.locate(state)[0] + np.arange(-6.0, _reach(state) + 45, 2.0))
        ahead = [each for each in self._course.stretches if each.place + each.exit.length > state.place - 10][:2]
        red = {self._course.town.stop_lines[index].lane for index in np.flatnonzero(state.lights == Light.RED)}
        return Situation(
            state.pose,
            ego.velocity,
            ego.acceleration,
            self.roads.polygons(state.pose, self._route_lanes, self._vehicle, _reach(state)),
            roads.with_headings(np.column_stack([line.real, line.imag])),
            (ahead or self._course.stretches[-1:])[0].exit.speed_limit,
            state.actors.boxes,
            [via.outline for each in ahead if each.link and each.exit in red for via in each.link.via],
        )

    def future(self, step: int, state: State, followers: bool = True) -> Objects:
        """Those who come within the car's reach, in its frame. `state` is the step's own, or a variation of it.

        Someone who was added to it goes straight on, and someone who was taken from it stays away.
        Without `followers`, for a car that is not the one they followed, and that they would drive through.
        """
        if step not in self._futures:
            frames = [state.actors for state in self._states[step : step + OBJECT_STEPS : _FRAME_EVERY]]
            ids = [frame.ids.tolist() for frame in frames]
            self._futures[step] = tracks([frame.boxes for frame in frames], ids, np.zeros(3), glimpses_stay=False)
        everyone, pose, recorded = self._futures[step], state.pose, self._states[step].actors
        gone = np.flatnonzero(~np.isin(recorded.ids, state.actors.ids))  # tracks begin with the first frame's
        added = state.actors[~np.isin(state.actors.ids, recorded.ids)]
        if len(added.ids):
            extra = added.boxes.objects(forecast(added.boxes), np.zeros(3))
            everyone = Objects(
                np.concatenate([everyone.poses, extra.poses], 1),
                *(
                    np.concatenate([getattr(each, name) for each in (everyone, extra)])
                    for name in ("sizes", "dynamic", "stopped")
                ),
            )
        x, y = to_local(pose, everyone.poses[::_FRAME_EVERY, :, :2]).T
        near = ((x > -12) & (np.hypot(x, 1.5 * y) < _reach(state) + 15)).any(1)
        near[gone] = False
        poses = to_local(pose, everyone.poses)
        if not followers:
            x, _, heading = poses[np.isfinite(poses[..., 0]).argmax(0), np.arange(len(near))].T
            near &= (x > 0) | (np.abs(heading) > 1.2)
        return Objects(poses[:, near], everyone.sizes[near], everyone.dynamic[near], everyone.stopped[near])

    def with_lights(self, scene: Scene, state: State) -> Scene:
        """A light keeps its colour, as the next cannot be foreseen. Yellow is red to a car that can stop for it."""
        leg = self._course.leg(state.place)
        gate = leg.closed_gate(state, leg.locate(state)[0] + self._vehicle.front)
        stops = gate is not None and gate.stop_line is not None and state.lights[gate.stop_line] == Light.YELLOW
        ends = to_local(state.pose, self._line_ends[state.lights >= (Light.YELLOW if stops else Light.RED)])
        ends = ends[np.hypot(*ends[:, 0].T) < _REACH_M]
        return replace(scene, stop_lines=StopLines(ends, np.ones((STEPS, len(ends)), bool)))
