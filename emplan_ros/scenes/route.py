"""From a logged list of blocks, gaps and all, to a connected route and its centreline, as NAVSIM does it."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from itertools import count, pairwise

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, to_world, wrap
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.roads import Block, Lane, RoadMap, square
from emplan_ros.scenes.traffic import footprints

_BACKWARD_LEVELS, _FORWARD_LEVELS, _CENTERLINE_BLOCKS = 15, 30, 30


def repair_route(road_map: RoadMap, block_ids: Iterable[str], pose: Array) -> list[Block]:
    """The route joined to the car at `pose`, with its gaps filled, up to where it crosses itself."""
    route = [road_map.block_by_id[block_id] for block_id in dict.fromkeys(block_ids)]
    start, here = _blocks_at(road_map, route, pose)
    if start not in route:
        if way := _search(road_map, route[0], here, backwards=True):
            route = way[:0:-1] + route
        elif way := _search(road_map, start, route[:3]):
            route = way + route[route.index(way[-1]) + 1 :]
    joined = route[:1]
    for block, following in pairwise(route):
        if block.id not in following.predecessors:
            joined += _search(road_map, block, [following])[1:-1]
        joined.append(following)
    return list(dict.fromkeys(_before_loop(joined)))


def lanes_to_follow(route: Sequence[Block], pose: Array, vehicle: Vehicle = Vehicle()) -> list[Lane]:
    """The shortest chain of lanes from the car to the end of the route, or else the chain with the most lanes."""
    position = {lane: number for number, block in enumerate(route) for lane in block.lanes}
    by_id = {lane.id: lane for lane in position}
    start = _start_lane(list(position), pose, vehicle)
    goal = min(position[start] + _CENTERLINE_BLOCKS, len(route)) - 1
    order = count()
    queue = [(0.0, next(order), [start])]
    queued, longest = {start.id}, [start]
    while queue:
        cost, _, chain = heapq.heappop(queue)
        if position[chain[-1]] == goal:
            return chain
        longest = max(longest, chain, key=len)
        for lane_id in chain[-1].successors:
            # Entering a lane costs the same from anywhere, so the first way found to it is the cheapest.
            if lane_id in by_id and lane_id not in queued:
                queued.add(lane_id)
                heapq.heappush(queue, (cost + by_id[lane_id].length, next(order), [*chain, by_id[lane_id]]))
    return longest


def _misfit(lane: Lane, pose: Array) -> tuple[float, float]:
    """The distance and the heading error to the closest vertex of the baseline."""
    distances = np.hypot(*(lane.baseline - pose[:2]).T)
    closest = distances.argmin()
    return distances[closest], abs(wrap(lane.poses[closest, 2] - pose[2]))


def _blocks_at(road_map: RoadMap, route: Collection[Block], pose: Array) -> tuple[Block, list[Block]]:
    """The block that the car is most likely in, and all that it may be in."""
    near = [road_map.blocks[index] for index in road_map.block_layer.touching(square(pose, 1.0))]
    if not near:
        order = np.argsort(
            shapely.distance(road_map.block_layer.tree.geometries, shapely.points(pose[:2])), kind="stable"
        )
        nearest_of_kind = {road_map.blocks[index].is_connector: index for index in order[::-1].tolist()}
        near = [road_map.blocks[index] for index in sorted(nearest_of_kind.values())]
    fits = [(*_misfit(lane, pose), block) for block in near for lane in block.lanes]
    matching = [fit for fit in fits if fit[0] < 3 and fit[1] < np.pi / 4]
    best = [fit for fit in matching if fit[2] in route] or matching or fits
    return min(best, key=lambda fit: fit[0])[2], [block for _, _, block in best]


def _search(road_map: RoadMap, origin: Block, targets: Collection[Block], backwards: bool = False) -> list[Block]:
    """The blocks from `origin` to the first target that a breadth-first search meets, or none.

    The devkit queues a block once for every way to it, which takes exponential time. All that comes of it is that
    the first copy decides which target is met, and the last copy which parent is remembered; so keep both orders.
    """

    def neighbours(block: Block) -> list[Block]:
        ids = block.predecessors if backwards else block.successors
        return [road_map.block_by_id[other] for other in ids if other in road_map.block_by_id]

    by_first_copy, ways_by_last_copy = [origin], {origin: [origin]}
    for _ in range(_BACKWARD_LEVELS if backwards else _FORWARD_LEVELS):
        for block in by_first_copy:
            if block in targets:
                return ways_by_last_copy[block]
        by_first_copy = list(dict.fromkeys(other for block in by_first_copy for other in neighbours(block)))
        ways, ways_by_last_copy = ways_by_last_copy, {}
        for block, way in ways.items():
            for other in neighbours(block):
                ways_by_last_copy.pop(other, None)
                ways_by_last_copy[other] = [*way, other]
    return []


def _before_loop(route: list[Block]) -> list[Block]:
    numbers = np.flatnonzero([block.is_connector for block in route])
    polygons = np.array([route[number].polygon for number in numbers], dtype=object)
    later, earlier = shapely.STRtree(polygons).query(polygons)
    for one, other in zip(later[later > earlier], earlier[later > earlier], strict=True):
        if polygons[other].intersection(polygons[one]).area > 1:
            return route[: numbers[one]]
    return route


def _start_lane(lanes: list[Lane], pose: Array, vehicle: Vehicle) -> Lane:
    polygons = [lane.polygon for lane in lanes]
    under_axle = np.flatnonzero(shapely.intersects_xy(polygons, *pose[:2])).tolist()
    if under_axle:
        return min((lanes[index] for index in under_axle), key=lambda lane: _misfit(lane, pose)[1])
    under_centre = shapely.contains_xy(polygons, *to_world(pose, np.array([vehicle.axle_to_centre, 0])))
    if under_centre.any():
        return lanes[int(under_centre.argmax())]
    return lanes[int(shapely.distance(polygons, footprints(pose, vehicle)).argmin())]
