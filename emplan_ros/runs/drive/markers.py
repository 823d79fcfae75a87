"""The simulated world for RViz."""

import numpy as np

from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.messages.basic import to_header, to_point, to_pose
from emplan_ros.messages.car import MAP
from emplan_ros.messages.factory import Factory, Message
from emplan_ros.sim.render.streets import outlines, surfaces
from emplan_ros.sim.state import Kind, Light, State
from emplan_ros.sim.town import Town

CUBE, LINE_LIST, DELETE_ALL = 1, 5, 3
_LIGHTS = {Light.GREEN: (0.1, 0.9, 0.4), Light.YELLOW: (1.0, 0.8, 0.0), Light.RED: (1.0, 0.1, 0.15)}


def street_markers(new: Factory, town: Town) -> Message:
    """Kerbs, and the centre lines of the lanes."""
    kerbs = outlines(surfaces(town)[0])
    centres = [lane.centre for lanes in town.edges.values() for lane in lanes]
    markers = [_lines(new, "kerbs", kerbs, 0.25, (0.8, 0.8, 0.8)), _lines(new, "lanes", centres, 0.08, (0.4, 0.4, 0.4))]
    return new("visualization_msgs/MarkerArray", markers=markers)


def traffic_markers(new: Factory, town: Town, state: State, vehicle: Vehicle) -> Message:
    """The car, the other road users, and each stop line in the colour of its light."""
    actors, centre = state.actors, to_world(state.pose, np.array([vehicle.axle_to_centre, 0, 0]))
    colours = [(1.0, 0.6, 0.1) if kind == Kind.PEDESTRIAN else (0.35, 0.55, 0.85) for kind in actors.kinds]
    boxes = [(centre, [vehicle.length, vehicle.width, 1.7], (0.95, 0.95, 0.95))]
    boxes += zip(actors.poses, actors.sizes.tolist(), colours, strict=True)
    markers = [new("visualization_msgs/Marker", action=DELETE_ALL)]
    for number, (pose, size, rgb) in enumerate(boxes):
        markers.append(
            _marker(new, "road users", size, rgb, id=number, type=CUBE, pose=to_pose(new, pose, size[2] / 2))
        )
    for light, rgb in _LIGHTS.items():
        if lines := [town.stop_lines[index].ends for index in np.flatnonzero(state.lights == light)]:
            markers.append(_lines(new, light.name.lower(), lines, 0.8, rgb))
    return new("visualization_msgs/MarkerArray", markers=markers)


def _lines(new: Factory, name: str, lines: list[Array], width: float, rgb: tuple[float, ...]) -> Message:
    points = [to_point(new, x, y) for line in lines for x, y in np.repeat(line, 2, axis=0)[1:-1]]
    return _marker(new, name, [width, 0.0, 0.0], rgb, type=LINE_LIST, points=points)


def _marker(new: Factory, name: str, size: list[float], rgb: tuple[float, ...], **fields: object) -> Message:
    scale = new("geometry_msgs/Vector3", **dict(zip("xyz", size, strict=True)))
    colour = new("std_msgs/ColorRGBA", a=1.0, **dict(zip("rgb", rgb, strict=True)))
    return new("visualization_msgs/Marker", header=to_header(new, 0, MAP), ns=name, scale=scale, color=colour, **fields)
