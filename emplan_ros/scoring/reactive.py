"""NAVSIM v2's reactive traffic: each vehicle follows one lane by the intelligent driver model (IDM).

A vehicle claims its own box and the next 1.5 s of its lane. Its leader is the nearest claim on the rest of that lane.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.scoring import bands, tracker
from emplan_ros.scoring.bands import ARC, Band, gap, outline, point_at
from emplan_ros.scoring.bicycle import Body
from emplan_ros.scoring.boxes import Box, separation
from emplan_ros.scoring.compiled import allocating, compiled, inlined
from emplan_ros.scoring.contacts import Tracks, bound_track, object_box
from emplan_ros.scoring.scene import DT, STEPS

RANGE_M = 100.0  # a vehicle further from the car is dropped
HEADWAY_S, MIN_GAP_M, ACCELERATION, BRAKING = 1.5, 1.0, 1.0, 2.0
_TOUCHING_M = 1e-9

_CLAIM = np.dtype(  # a band, and the box around it
    [(name, int if name in ("first", "last") else float) for name in (*Band._fields, *Box._fields[:-1])]
    + [("outline_half_width", float)]
)
_DRIVER = np.dtype(
    [*((name, float) for name in ("arc", "speed", "x", "y", "heading")), ("active", int), ("leader", int)]
)


class Fleet(NamedTuple):
    """The `Traffic` of all scenes."""

    firsts: Array  # [scenes + 1, 2] each scene's first driven and first parked vehicle
    driven: Array
    parked: Array
    starts: Array
    first_vertex: Array  # [driven + 1]
    rails: Array  # a table of `bands`


class Street(NamedTuple):
    """The working memory of one scene's traffic. The last driver and the last claims are the car's."""

    drivers: Array  # [drivers] _DRIVER
    claims: Array  # [drivers, 2] _CLAIM: the box, and the stretch of lane
    table: Array  # the rails, and then two vertices for each driver's box
    stack: Array


def rail_table(lanes: Array, sizes: Array) -> tuple[Array, Array]:
    """The table of `bands` for joined baselines, and each one's size in it. NAVSIM leaves out their last vertices."""
    moves = np.delete(np.diff(lanes, axis=0, append=lanes[-1:]), sizes.cumsum() - 1, axis=0)
    lengths, headings = np.hypot(*moves.T), np.unwrap(np.arctan2(moves[:, 1], moves[:, 0]))
    arcs, turns = lengths.cumsum() - lengths, np.abs(np.diff(headings, prepend=0)).cumsum()
    arcs -= np.repeat(arcs[(sizes - 1).cumsum() - (sizes - 1)], sizes - 1)
    vertices = np.delete(lanes, sizes.cumsum() - 1, axis=0)
    return np.column_stack([vertices, moves / lengths[:, None], arcs, headings, turns]), sizes - 1


@allocating
def new_street(fleet: Fleet, scene: int) -> Street:
    first, end = fleet.firsts[scene, 0], fleet.firsts[scene + 1, 0]
    rails, count = fleet.rails[fleet.first_vertex[first] : fleet.first_vertex[end]], end - first + 1
    table = np.zeros((len(rails) + 2 * count, bands.COLUMNS))
    for row in range(len(rails)):
        for column in range(bands.COLUMNS):
            table[row, column] = rails[row, column]
    return Street(np.empty(count, _DRIVER), np.empty((count, 2), _CLAIM), table, np.empty(bands.STACK_SHAPE, np.int64))


@compiled
def react(
    fleet: Fleet, scene: int, street: Street, motion: Array, body: Body, tracks: Tracks, first_object: int
) -> None:
    """Rewrite the tracks of a scene's vehicles, from step 1 on, for a car with this motion."""
    first, end = fleet.firsts[scene, 0], fleet.firsts[scene + 1, 0]
    driven, starts, count = fleet.driven[first:end], fleet.starts[first:end], end - first
    parked = fleet.parked[fleet.firsts[scene, 1] : fleet.firsts[scene + 1, 1]]
    vertices, car = fleet.first_vertex[first : end + 1], street.drivers[count]
    for number in range(count):
        driver, start, facts = street.drivers[number], starts[number], tracks.facts[first_object + driven[number]]
        driver.arc, driver.speed, driver.active, driver.leader = start[3], start[4], 1, -1
        _place(street, number, vertices[number] - vertices[0], vertices[number + 1] - vertices[0] - 1)
        _claim_box(street, number, Box(start[0], start[1], math.cos(start[2]), math.sin(start[2]), facts[0], facts[1]))

    for step in range(1, STEPS):
        now = motion[:, step - 1]
        car.x, car.y, car.heading, car.speed = now[tracker.X], now[tracker.Y], now[tracker.HEADING], now[tracker.SPEED]
        car.active = 1
        # NAVSIM centres this box on the rear axle.
        box = Box(car.x, car.y, now[tracker.COS], now[tracker.SIN], body.half_length, body.half_width)
        _claim_box(street, count, box)
        for driver in street.drivers:
            if (driver.x - car.x) ** 2 + (driver.y - car.y) ** 2 > RANGE_M * RANGE_M:
                driver.active = 0
        for number in range(count):
            thing = first_object + driven[number]
            tracks.poses[thing, step, 0] = math.nan
            if street.drivers[number].active:
                rail = vertices[number] - vertices[0], vertices[number + 1] - vertices[0] - 1
                box = _drive(street, number, rail, starts[number, 5], tracks.facts[thing, 0], tracks.facts[thing, 1])
                _show(tracks, thing, step, box)
        for number in range(len(parked)):
            box = object_box(tracks, first_object + parked[number], 0)
            _show(tracks, first_object + parked[number], step, box)
            if _covered(tracks, first_object, driven, step, box) or _covered(
                tracks, first_object, parked[:number], step, box
            ):
                tracks.poses[first_object + parked[number], step, 0] = math.nan
    for things in (driven, parked):
        for thing in things:
            bound_track(tracks, first_object + thing)


@compiled
def _drive(
    street: Street, number: int, rail: tuple[int, int], target: float, half_length: float, half_width: float
) -> Box:
    """One step of one vehicle, whose rail has these first and last vertices. It brakes for the end of its rail."""
    driver, rail_m = street.drivers[number], street.table[rail[1], ARC]
    leader, apart = -1, math.inf
    if not 0 < rail_m - driver.arc < _TOUCHING_M:  # the devkit fails on a band of no length
        leader, apart = _leader(street, number, _band(street.table, rail, driver.arc, rail_m, half_width))
    speed, leader_speed = driver.speed, 0.0
    if leader < 0:
        apart = rail_m - driver.arc - half_length
    else:
        leader_speed = street.drivers[leader].speed * math.cos(street.drivers[leader].heading - driver.heading)
    wanted = MIN_GAP_M + HEADWAY_S * speed + speed * (speed - leader_speed) / (2 * math.sqrt(ACCELERATION * BRAKING))
    acceleration = ACCELERATION * (1 - (speed / target) ** 4 - (wanted / max(apart, MIN_GAP_M)) ** 2)
    driver.arc += speed * DT
    driver.speed = max(speed + min(max(acceleration, -BRAKING), ACCELERATION) * DT, 0.0)

    _place(street, number, rail[0], rail[1])
    box = Box(driver.x, driver.y, math.cos(driver.heading), math.sin(driver.heading), half_length, half_width)
    _claim_box(street, number, box)
    reach = driver.arc + half_length + HEADWAY_S * driver.speed
    _claim(street, number, 1, _band(street.table, rail, driver.arc - half_length, reach, half_width))
    return box


@compiled
def _leader(street: Street, number: int, ahead: Band) -> tuple[int, float]:
    """Of the claims that touch the lane `ahead`, whose is nearest to the vehicle's own, or -1, and how near."""
    table, stack, claims, before = street.table, street.stack, street.claims, street.drivers[number].leader
    around, leader, least = outline(table, ahead, ahead.first, ahead.last), -1, math.inf
    own_box, own_lane = _outline_of(claims[number, 0]), _outline_of(claims[number, 1])
    # The last step's leader comes first, as its distance rules out most of the others.
    for turn in range(-1, len(street.drivers)):
        other = before if turn < 0 else turn
        if other < 0 or other == number or (turn >= 0 and other == before) or not street.drivers[other].active:
            continue
        box, lane = _outline_of(claims[other, 0]), _outline_of(claims[other, 1])
        if min(separation(around, box), separation(around, lane)) > 0:
            continue
        at_least = min(separation(own_box, box), separation(own_box, lane))
        if min(at_least, separation(own_lane, box), separation(own_lane, lane)) > least:
            continue
        touching = False
        for claim in claims[other]:
            touching = touching or gap(table, ahead, _band_of(claim), _TOUCHING_M, stack) < _TOUCHING_M
        if touching:
            apart = least + _TOUCHING_M
            for own in (1, 0):
                for claim in claims[other]:
                    apart = gap(table, _band_of(claims[number, own]), _band_of(claim), apart, stack)
            if apart < least or (apart == least and other < leader):
                leader, least = other, apart
    street.drivers[number].leader = leader
    return leader, least


@compiled
def _place(street: Street, number: int, first: int, last: int) -> None:
    """Give a driver the pose at its arc length, on the rail with these first and last vertices."""
    driver, table = street.drivers[number], street.table
    arc = min(max(driver.arc, 0.0), table[last, ARC])
    segment = _segment(table, first, last, arc)
    here, following = table[segment], table[segment + 1]
    driver.x, driver.y = point_at(table, segment, arc)
    share = (arc - here[ARC]) / (following[ARC] - here[ARC])
    driver.heading = here[bands.HEADING] + share * (following[bands.HEADING] - here[bands.HEADING])


@compiled
def _band(table: Array, rail: tuple[int, int], start: float, end: float, half_width: float) -> Band:
    """From beyond the rail's end, it is that of the last segment."""
    first, last = rail
    if start >= table[last, ARC]:
        start = table[last - 1, ARC]
    start, end = max(start, 0.0), min(end, table[last, ARC])
    return Band(_segment(table, first, last, start), _segment(table, first, last, end), start, end, half_width)


@inlined
def _segment(table: Array, first: int, last: int, arc: float) -> int:
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if table[middle, ARC] <= arc else (first, middle)
    return first


@compiled
def _claim_box(street: Street, number: int, box: Box) -> None:
    """Make a box the driver's whole claim. It is kept as a band of one segment."""
    row = len(street.table) - 2 * (number + 1)
    vertex = street.table[row]
    vertex[bands.X], vertex[bands.Y] = box.x - box.half_length * box.cos, box.y - box.half_length * box.sin
    vertex[bands.COS], vertex[bands.SIN], street.table[row + 1, ARC] = box.cos, box.sin, 2 * box.half_length
    for part in range(2):
        _claim(street, number, part, Band(row, row, 0.0, 2 * box.half_length, box.half_width))


@compiled
def _claim(street: Street, number: int, part: int, band: Band) -> None:
    claim = street.claims[number, part]
    claim.first, claim.last, claim.start, claim.end, claim.half_width = band
    box = outline(street.table, band, band.first, band.last)
    claim.x, claim.y, claim.cos, claim.sin, claim.half_length, claim.outline_half_width = box


@inlined
def _band_of(claim: Any) -> Band:
    return Band(claim.first, claim.last, claim.start, claim.end, claim.half_width)


@inlined
def _outline_of(claim: Any) -> Box:
    return Box(claim.x, claim.y, claim.cos, claim.sin, claim.half_length, claim.outline_half_width)


@inlined
def _show(tracks: Tracks, thing: int, step: int, box: Box) -> None:
    pose = tracks.poses[thing, step]
    pose[0], pose[1], pose[2], pose[3] = box.x, box.y, box.cos, box.sin


@inlined
def _covered(tracks: Tracks, first_object: int, things: Array, step: int, box: Box) -> bool:
    for thing in things:
        other = object_box(tracks, first_object + thing, step)
        reach = box.half_length + box.half_width + other.half_length + other.half_width
        if abs(other.x - box.x) + abs(other.y - box.y) <= 2 * reach and separation(box, other) <= 0:
            return True
    return False
