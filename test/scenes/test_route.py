from collections import deque

import numpy as np
import pytest
import shapely

from emplan_ros.scenes.roads import Block, Lane, RoadMap
from emplan_ros.scenes.route import lanes_to_follow, repair_route


def town(edges, count):
    """Block n is a one-lane road from x = 10 n, whatever it is joined to."""

    def block(n):
        shape, after = shapely.box(10 * n, -2, 10 * n + 9, 2), [str(b) for a, b in edges if a == n]
        lane = Lane(str(n), shape, np.array([[10.0 * n, 0], [10.0 * n + 9, 0]]), after)
        return Block(str(n), shape, [lane], False, after, [str(a) for a, b in edges if b == n])

    return RoadMap(map(block, range(count)))


def exhaustive_way(edges, origin, target, levels):
    """The search as it is specified: no visited set, and the later parent on a level is remembered."""
    queue, parents = deque([(origin, 1)]), {}
    while queue and queue[0][1] <= levels:
        block, level = queue.popleft()
        if block == target:
            way = [block]
            for at in range(level, 1, -1):
                way.insert(0, parents[way[0], at])
            return way
        for source, following in edges:
            if source == block:
                parents[following, level + 1] = block
                queue.append((following, level + 1))
    return [origin, target]


@pytest.mark.parametrize("seed", range(20))
def test_gaps_are_filled_by_the_way_that_an_exhaustive_search_takes(seed):
    rng = np.random.default_rng(seed)
    layers = [[0], *np.arange(2, 18).reshape(4, 4).tolist(), [1]]
    edges = [(a, b) for n in range(5) for a in layers[n] for b in layers[n + 1] if rng.random() < 0.6]
    edges = [edges[index] for index in rng.permutation(len(edges))]
    route = repair_route(town(edges, 18), ["0", "1"], np.array([1.0, 0, 0]))
    assert [int(block.id) for block in route] == exhaustive_way(edges, 0, 1, 30)


def test_a_route_that_cannot_be_repaired_is_followed_as_far_as_it_goes():
    mesh = [(a, b) for a in range(8) for b in range(8) if a != b]  # 7 ** 30 ways, none of them to block 8
    pose = np.array([1.0, 0, 0])
    route = repair_route(town(mesh, 9), ["0", "1", "8"], pose)
    assert [block.id for block in route] == ["0", "1", "8"]
    assert [lane.id for lane in lanes_to_follow(route, pose)] == ["0", "1"]
