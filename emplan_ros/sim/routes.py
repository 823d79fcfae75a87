"""Which drives there are: seeded routes, or those of a CARLA leaderboard file."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.sparse import dok_matrix
from scipy.sparse.csgraph import dijkstra

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, project, wrap
from emplan_ros.dataset.sample import Split
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import generate_town, load_town, map_files
from emplan_ros.sim.town import Town, TownLane

# One number seeds a drive's town, route, traffic and scenarios. No number belongs to two splits.
SEEDS: dict[Split, range] = {
    "train": range(10**9),
    "val": range(10**9, 2 * 10**9),
    "test": range(2 * 10**9, 3 * 10**9),
}
DRIVES_A_SEED = 100_000
ROUTE_LENGTHS_M = 520.0, 650.0
MAX_WAYPOINTS = 10_000  # of one route in a file
_ATTEMPTS = 2000
# What a car can drive: its turning circle, the most that a road may turn within _HAIRPIN_M, and room to change lanes.
_MIN_RADIUS_M, _HAIRPIN_RAD, _HAIRPIN_M, _MIN_LANE_M, _A_LANE_CHANGE_M = 4.2, math.radians(130), 30, 2.7, 45.0
_WAYPOINT_TOLERANCE_M = 4.0


def drive_seeds(split: Split, seed: int, count: int) -> range:
    """The seeds of the first `count` drives that the user's `seed` stands for."""
    most = len(SEEDS[split]) // DRIVES_A_SEED
    if not 0 <= seed < most:
        raise InputError(f"The seed must be from 0 to {most - 1}, not {seed}.")
    if not 0 < count <= DRIVES_A_SEED:
        raise InputError(f"The number of routes must be from 1 to {DRIVES_A_SEED}, not {count}.")
    return SEEDS[split][seed * DRIVES_A_SEED :][:count]


def courses(
    split: Split, seed: int, count: int, map_path: Path | None = None, routes_file: Path | None = None
) -> list[Course]:
    """Seeded routes, each in a town of its own or on the user's maps; or the first `count` routes of a file."""
    seeds = drive_seeds(split, seed, count)
    if routes_file is None:
        return [seeded_course(each, load_town(file) if file else None) for each, file in on_maps(seeds, map_path)]
    if map_path is None or map_path.is_dir():
        raise InputError(f"{routes_file}: a routes file needs the map that it was made for. Give --map with that file.")
    town = load_town(map_path)
    routes = zip(seeds, _read_routes(routes_file, town), strict=False)
    return [_through(town, waypoints, name, each, routes_file) for each, (name, waypoints) in routes]


def on_maps(seeds: range, map_path: Path | None) -> list[tuple[int, Path | None]]:
    """Each drive with its map. Those of a folder share the drives evenly, and follow each other."""
    files: Sequence[Path | None] = map_files(map_path) if map_path else [None]
    return [(seed, files[at * len(files) // len(seeds)]) for at, seed in enumerate(seeds)]


def seeded_course(seed: int, town: Town | None = None) -> Course:
    """A random walk that uses no edge twice, and that a car can drive."""
    town = town or generate_town(seed)
    random = np.random.default_rng([seed, 1])
    length = random.uniform(*ROUTE_LENGTHS_M)
    for _ in range(_ATTEMPTS):
        edges = [str(random.choice(list(town.edges)))]
        first = town.edges[edges[0]][0].length
        start = random.uniform(10, max(10, first - 40))
        while first > 20 and (exits := [edge for edge in _onward(town, edges[-1]) if edge not in edges]):
            edges.append(exits[random.integers(len(exits))])
            if sum(min(lane.length for lane in town.edges[edge]) for edge in edges) - start > length + 60:
                course = Course(f"route-{seed}", seed, town, tuple(edges), start, length)
                if _is_drivable(course):
                    return course
                break
    raise InputError(
        f"{town.name}: found no route of {length:.0f} m that a car can drive. Give a larger map, or a routes file."
    )


def _onward(town: Town, edge: str) -> list[str]:
    """The edges that follow one, but for U-turns."""
    heading = town.edges[edge][0].pose(math.inf)[2]
    return [each for each in town.exits(edge) if abs(wrap(town.edges[each][0].pose(0)[2] - heading)) < _HAIRPIN_RAD]


def _is_drivable(course: Course) -> bool:
    for stretch in course.stretches:
        lanes = course.town.edges[stretch.entry.edge]
        changes = abs(lanes.index(stretch.entry) - lanes.index(stretch.exit))
        if stretch.exit.width < _MIN_LANE_M or changes > 1 or stretch.entry.length < changes * _A_LANE_CHANGE_M:
            return False
    return all(
        np.abs(np.gradient(leg.headings, leg.arcs)).max() < 1 / _MIN_RADIUS_M
        and np.abs(leg.headings[_HAIRPIN_M:] - leg.headings[:-_HAIRPIN_M]).max() < _HAIRPIN_RAD
        for leg in course.legs
    )


def _read_routes(path: Path, town: Town) -> list[tuple[str, Array]]:
    """The names and [N, 3] waypoints of the file's routes; of those for this town, if it has several towns'."""
    try:
        routes = list(ElementTree.parse(path).iter("route"))
        named = {route.get("town", "") for route in routes}
        routes = [route for route in routes if len(named) == 1 or route.get("town", "").lower() == town.name.lower()]
        found = [(f"route-{route.get('id', at)}", np.array(list(_waypoints(route)))) for at, route in enumerate(routes)]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        cause = f"a waypoint has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a CARLA leaderboard routes file ({cause}).") from error
    if named and not routes:
        raise InputError(
            f"{path}: has routes for {', '.join(sorted(named))}, and none for {town.name}. "
            "Name the map's file after its town."
        )
    if any(len(points) > MAX_WAYPOINTS for _, points in found):
        raise InputError(f"{path}: a route has over {MAX_WAYPOINTS:,} waypoints. One for each road is enough.")
    if not found or any(len(points) < 2 or not np.isfinite(points[:, :2]).all() for _, points in found):
        raise InputError(f"{path}: needs <route> elements, each with two or more <waypoint x y yaw> or <position x y>.")
    return found


def _waypoints(route: ElementTree.Element) -> Iterator[tuple[float, float, float]]:
    """CARLA's frame is left-handed, and in degrees. Leaderboard 2 gives no heading."""
    for point in [*route.findall("waypoint"), *route.findall("waypoints/position")]:
        yield float(point.attrib["x"]), -float(point.attrib["y"]), -math.radians(float(point.get("yaw", "nan")))


def _through(town: Town, waypoints: Array, name: str, seed: int, path: Path) -> Course:
    """The shortest way past the waypoints. Those inside junctions say nothing that their neighbours do not."""
    places = [_nearest_lane(town, waypoint, f"{path}, {name}") for waypoint in waypoints]
    between = [(lane, along) for lane, along in places[1:-1] if not lane.internal]
    places = [_outside_junction(town, *places[0]), *between, _outside_junction(town, *places[-1])]
    names = list(town.edges)
    number = {edge: index for index, edge in enumerate(names)}
    graph = dok_matrix((len(names), len(names)))
    for edge, lanes in town.edges.items():
        for following in town.exits(edge):
            graph[number[edge], number[following]] = lanes[0].length + 1
    edges = [places[0][0].edge]
    for (source, _), (target, _) in pairwise(places):
        _, before = dijkstra(graph.tocsr(), indices=number[source.edge], return_predecessors=True)
        way = [number[target.edge]]
        while way[-1] != number[source.edge]:
            way.append(before[way[-1]])
            if way[-1] < 0:
                raise InputError(f"{path}, {name}: no road of {town.name} leads from {source.edge} to {target.edge}.")
        edges += [names[index] for index in way[-2::-1]]
    if len(edges) == 1 and places[-1][1] < places[0][1] + 1:
        raise InputError(f"{path}, {name}: its last waypoint must lie beyond its first.")
    start = places[0][1]
    length = Course(name, seed, town, tuple(edges), start, math.inf).length - (places[-1][0].length - places[-1][1])
    # One edge more, so that the road goes on beyond the goal.
    return Course(name, seed, town, (*edges, *town.exits(edges[-1])[:1]), start, length)


def _outside_junction(town: Town, lane: TownLane, along: float) -> tuple[TownLane, float]:
    """The same place, or the nearer of the roads before and after the junction that it lies in."""
    for link in (link for links in town.links.values() for link in links if lane in link.via):
        return (link.source, max(link.source.length - 8, 0)) if along < lane.length / 2 else (link.target, 0.0)
    return lane, along


def _nearest_lane(town: Town, waypoint: Array, where: str) -> tuple[TownLane, float]:
    near = []
    for lane in town.lanes.values():
        if lane.kind == "driving" and np.hypot(*(lane.centre[0] - waypoint[:2])) < lane.length + _WAYPOINT_TOLERANCE_M:
            along, distance = map(float, project(lane.centre, waypoint))
            if distance < _WAYPOINT_TOLERANCE_M and not abs(wrap(lane.pose(along)[2] - waypoint[2])) > np.pi / 3:
                near.append((distance, lane, along))
    if not near:
        x, y = waypoint[0], -waypoint[1]
        raise InputError(f"{where}: waypoint ({x:.1f}, {y:.1f}) is on no lane of {town.name}. Is this the right map?")
    return min(near, key=lambda found: found[0])[1:]
