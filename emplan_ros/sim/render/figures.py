"""Vehicles and people, each modelled about its centre, facing along x."""

from functools import lru_cache

import numpy as np

from emplan_ros.core.classes import Class
from emplan_ros.core.geometry import Array, box_corners
from emplan_ros.sim.render.faces import (
    BIAS,
    NO_CLASS,
    RANGE_M,
    assembled,
    box,
    classed,
    decoration,
    disc,
    faces,
    ground,
    lathe,
    patch,
    thing,
)
from emplan_ros.sim.render.look import VARIANTS, Material
from emplan_ros.sim.render.streets import SHADOW_DEPTH
from emplan_ros.sim.state import Actors, Kind

FRONT, LEFT, BACK, RIGHT = range(4)
PERSON_RANGE_M = 70.0
_VARIED = (Material.PAINT, Material.SHIRT, Material.TROUSERS, Material.SKIN)


def actor_faces(actors: Actors, time: float, eye: Array) -> Array:
    walks = actors.kinds == Kind.PEDESTRIAN.value
    near = np.flatnonzero(np.hypot(*(actors.poses[:, :2] - eye[:2]).T) < np.where(walks, PERSON_RANGE_M, RANGE_M))
    strides = np.rint(2 * np.sin(6 * time + actors.ids) * (actors.speeds > 0.2)).astype(int).tolist()
    sizes = actors.sizes.round(1).tolist()
    models = [
        _person(sizes[index][2], strides[index])
        if walks[index]
        else _cyclist(strides[index])
        if actors.kinds[index] == Kind.CYCLIST
        else vehicle_faces(int(actors.kinds[index]), *sizes[index], bool(actors.braking[index]))
        for index in near
    ]
    return assembled(models, actors.poses[near], actors.ids[near] % VARIANTS, _VARIED)


def _shadow(length: float, width: float, detail: float) -> Array:
    outline = box_corners(np.zeros(3), np.array([length, width]))
    return classed(ground(outline, Material.SHADOW, SHADOW_DEPTH, detail), NO_CLASS)


@lru_cache(maxsize=512)
def vehicle_faces(kind: int, length: float, width: float, height: float, braking: bool) -> Array:
    return classed(_vehicle(kind, length, width, height, braking), Class.VEHICLE)


def _vehicle(kind: int, length: float, width: float, height: float, braking: bool) -> Array:
    x, y = length / 2, width / 2
    wheel, waist = (0.34, 0.6 * height) if kind == Kind.CAR else (0.38, 1.1) if kind == Kind.VAN else (0.48, 1.35)
    body = box((-x, x), (-y, y), (0.7 * wheel, waist), (0.04 - x, x - 0.12))
    lamps = np.array([patch(body, across, (0.52, 0.85)) for across in ((0.04, 0.26), (0.74, 0.96))])
    hubs = [((axle * x, side * y, wheel), np.array([-side, 0, 0])) for axle in (-0.6, 0.62) for side in (-1, 1)]
    up = np.array([0, 0, 1])
    parts = [
        faces(box((-0.75 * x, 0.75 * x), (0.05 - y, y - 0.05), (0, wheel))[:4], Material.BLACK, 0.4),
        faces(body, Material.PAINT),
        decoration(patch(body[[FRONT, BACK]], (0, 1), (0, 0.2)), Material.SHADOW, 0.12),
        decoration(patch(body[[FRONT, BACK]], (0.39, 0.61), (0.3, 0.48)), Material.KERB, 0.06),
        decoration(lamps[:, FRONT], Material.HEADLIGHT, 0.4),
        decoration(lamps[:, BACK], Material.BRAKE_LIGHT if braking else Material.TAIL_LIGHT, 0.5),
        faces(np.array([disc(hub, wheel * right, wheel * up) for hub, right in hubs]), Material.BLACK, 0.17),
        decoration(
            np.array([disc(hub, wheel * right / 2, wheel * up / 2) for hub, right in hubs]), Material.METAL, 0.06
        ),
    ]
    sides, heights = (-y, y), (waist, height)
    if kind in (Kind.WORKS, Kind.AMBULANCE):
        return np.vstack([_shadow(length, width + 0.2, 0.6), thing(parts + _livery(Kind(kind), x, y, waist, height))])
    if kind == Kind.TRUCK:
        cab = _cabin(box((x - 1.9, x - 0.12), sides, (waist, 0.82 * height), (x - 1.9, x - 0.35), 0.05), 1)
        load = faces(box((-x, x - 2.0), sides, heights), Material.KERB)
        parts = [thing(parts), thing(cab, x - 1), thing([load], -1)]
        parts[0][:, BIAS] = 1.5  # the chassis lies under both
        return np.vstack([_shadow(length, width + 0.2, 0.6), *parts])
    if kind == Kind.CAR:
        cabin = _cabin(box((-0.8 * x, 0.48 * x), (0.04 - y, y - 0.04), heights, (-0.52 * x, 0.12 * x), 0.17), 2)
    elif kind == Kind.VAN:
        cabin = _cabin(box((0.04 - x, 0.7 * x), sides, heights, (0.15 - x, 0.42 * x), 0.1), 3)
    else:
        cabin = _cabin(box((0.04 - x, x - 0.12), sides, heights, (0.1 - x, x - 0.3), 0.05), 6)
    return np.vstack([_shadow(length + 0.1, width + 0.2, 0.6), thing(parts + cabin)])


def _livery(kind: Kind, x: float, y: float, waist: float, height: float) -> list[Array]:
    """Orange with white bars for roadworks; yellow-green under a blue light bar for an ambulance."""
    shell = box((0.04 - x, x - 0.12), (-y, y), (waist, height))
    works = kind == Kind.WORKS
    bands = ((0.15, 0.35), (0.6, 0.8)) if works else ((0.62, 1.0),)
    marks = np.concatenate([patch(shell[:4], (0, 1), band) for band in bands])
    return [
        faces(shell, Material.HAZARD if works else Material.REFLECTIVE),
        decoration(patch(shell[[FRONT]], (0.07, 0.93), (0.2, 0.55)), Material.GLASS, 0.55),
        decoration(marks, Material.WHITE_LINE if works else Material.BEACON),
    ]


def _cabin(shell: Array, windows: int) -> list[Array]:
    glass = (0.14, 0.84)
    posts = [patch(shell[[LEFT, RIGHT]], (n / windows - 0.015, n / windows + 0.015), glass) for n in range(1, windows)]
    return [
        faces(shell, Material.PAINT),
        decoration(patch(shell[:4], (0.07, 0.93), glass), Material.GLASS, 0.55),
        decoration(np.array(posts), Material.PAINT, 0.08),
    ]


@lru_cache(maxsize=64)
def _person(height: float, stride: int) -> Array:
    hip, shoulder, swing = 0.48 * height, 0.83 * height, 0.13 * stride

    def limbs(inner: float, outer: float, low: float, high: float, reach: float) -> Array:
        pair = [((inner, outer), reach), ((-outer, -inner), -reach)]
        return np.array([box((end - 0.08, end + 0.08), y, (low, high), (-0.1, 0.1))[:4] for y, end in pair])

    head = lathe([(0.07, shoulder), (0.13, 0.92 * height), (0.08, height)], 5)
    parts = [
        faces(limbs(0.02, 0.21, 0, hip, swing), Material.TROUSERS),
        faces(limbs(0.23, 0.32, hip, shoulder - 0.04, -0.7 * swing), Material.SHIRT, 0.15),
        faces(box((-0.16, 0.16), (-0.24, 0.24), (hip, shoulder)), Material.SHIRT),
        faces(head, Material.SKIN, 0.3),
    ]
    return classed(np.vstack([_shadow(0.5, 0.55, 0.2), thing(parts)]), Class.PERSON)


@lru_cache(maxsize=8)
def _cyclist(stride: int) -> Array:
    wheels = [disc((x, 0, 0.34), (0.34 * side, 0, 0), (0, 0, 0.34)) for x in (-0.55, 0.55) for side in (-1, 1)]
    legs = [
        box((-0.1, 0.1), (y - 0.08, y + 0.08), (0.35 + y * stride / 3, 1.0), (-0.3, -0.05))[:4] for y in (-0.15, 0.15)
    ]
    parts = [
        faces(np.concatenate([*wheels, box((-0.85, 0.85), (-0.04, 0.04), (0, 0.7))[[FRONT, BACK]]]), Material.BLACK),
        faces(np.array(legs), Material.TROUSERS),
        faces(box((-0.35, 0), (-0.25, 0.25), (1.0, 1.5), (-0.15, 0.3)), Material.SHIRT),
        faces(lathe([(0.07, 1.5), (0.13, 1.63), (0.08, 1.75)], 5), Material.SKIN, 0.3),
    ]
    return classed(np.vstack([_shadow(1.6, 0.4, 0.2), thing(parts)]), Class.PERSON)
