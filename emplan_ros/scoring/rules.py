"""NAVSIM v1's rules, applied to simulated states. Its quirks are kept, as published scores include them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.areas import Outlines
from emplan_ros.scoring.batch import NEVER, first_step, least, pick, upload, where
from emplan_ros.scoring.comfort import comfort
from emplan_ros.scoring.contacts import Contacts, first_contacts, touch
from emplan_ros.scoring.lines import arc_positions, red_crossings
from emplan_ros.scoring.motion import Motion
from emplan_ros.scoring.scene import STEPS, Area, Scene
from emplan_ros.scoring.scores import Scores

STANDING_SPEED = 0.05
COS_AHEAD = math.cos(math.radians(30))
OFF_ROUTE_WINDOW = 11  # steps
_OBJECTS = 1 << 24  # more than a scene has


def judge(scenes: Sequence[Scene], states: Tensor, vehicle: Vehicle) -> Scores:
    """Score float64 [5, 41, scenes, cars] states: x, y, unwrapped heading, speed and acceleration."""
    device, shape = states.device, states.shape[2:]
    logged = np.array([[scene.velocity[1], scene.acceleration[1], scene.reference_progress] for scene in scenes])
    lateral_speed, lateral_acceleration, reference = upload(logged, device).T[..., None].expand(-1, *shape)
    narrow = states[:4].float()
    motion = Motion(narrow[0], narrow[1], narrow[2].cos(), narrow[2].sin(), narrow[3].abs())
    motion.speed[0] = torch.hypot(states[3, 0], lateral_speed)

    # What needs no answer from the device comes first, and is queued behind the work that it is still doing.
    comfortable, extremes = comfort(states[2].flatten(1), states[4].flatten(1), lateral_acceleration.flatten())
    red_light_step = red_crossings([scene.stop_lines for scene in scenes], *motion.ahead(vehicle.front))
    off_road, off_route_m = _road_position(scenes, motion, vehicle)
    contacts = first_contacts([scene.objects for scene in scenes], motion, vehicle)
    at_fault = _at_fault(contacts, scenes, off_road, vehicle)

    # By car, the first fault of each kind: with a static object, with a dynamic one, of time to collision.
    kind = torch.where(contacts.projected, 2, contacts.dynamic.long())
    faults = torch.where(at_fault, contacts.step * _OBJECTS + contacts.object, NEVER)
    static, dynamic, foreseen = least(faults, kind * shape.numel() + contacts.car, 3 * shape.numel()).view(3, *shape)
    first = torch.stack([torch.where(dynamic < NEVER, dynamic, static), foreseen])
    steps, objects = torch.stack([first // _OBJECTS, first % _OBJECTS]).masked_fill_(first == NEVER, -1)

    return Scores(
        nc=(dynamic == NEVER) * torch.where(static == NEVER, 1.0, 0.5),
        comfort=comfortable.view(shape).float(),
        progress=_progress(scenes, states, vehicle).float(),
        reference_progress=reference.float(),
        off_route_m=off_route_m,
        collision_step=steps[0],
        collision_object=objects[0],
        ttc_step=steps[1],
        ttc_object=objects[1],
        off_road_step=first_step(off_road),
        red_light_step=red_light_step,
        comfort_range=extremes.unflatten(0, shape).float(),
        states=narrow.permute(2, 3, 1, 0),
    )


def _at_fault(contacts: Contacts, scenes: Sequence[Scene], off_road: Tensor, vehicle: Vehicle) -> Tensor:
    """Which first touches count against the car. An object that is excused is excused for good."""
    ego, box, projected = contacts.ego, contacts.box, contacts.projected
    dx, dy = box.x - ego.x, box.y - ego.y
    along, cone = dx * ego.cos + dy * ego.sin, torch.hypot(dx, dy) * COS_AHEAD
    ahead, behind = along > cone, along < -cone
    head_on = touch(ego, vehicle.front, 0.0, vehicle.width / 2, box)
    answerable = projected | (ego.speed > STANDING_SPEED)
    plain = torch.where(projected, ahead, contacts.stopped | (head_on & ~behind))
    off_road_then = pick(off_road.flatten(), contacts.step * off_road[0].numel() + contacts.car)
    at_fault = answerable & (plain | (off_road_then & ~behind))

    # What is left is beside the car, and its fault only if it is out of its lane. Lanes are looked up only for these.
    (beside,) = where(answerable & ~behind & ~at_fault)
    if len(beside):
        lanes = Outlines([(scene.polygons, Area.LANE | Area.INTERSECTION) for scene in scenes], dx.device)
        scene = pick(contacts.car, beside) // off_road.shape[2]
        straddling, in_intersection = _lane_position(lanes, scene, Motion(*pick(torch.stack(ego), beside)), vehicle)
        at_fault[beside] = straddling | (in_intersection & pick(projected, beside))
    return at_fault


def _lane_position(lanes: Outlines, scene: Tensor, ego: Motion, vehicle: Vehicle) -> tuple[Tensor, Tensor]:
    """Whether each car is in several lanes and wholly in none, and whether its rear axle is in an intersection."""
    car, areas, holds = lanes.holding(scene, *ego.corners_and(vehicle, (ego.x, ego.y)))
    is_lane, is_intersection = areas & Area.LANE.value > 0, areas & Area.INTERSECTION.value > 0
    found = torch.stack([is_lane & holds[:4].any(0), is_lane & holds[:4].all(0), is_intersection & holds[4]])
    partly, wholly, intersections = ego.x.new_zeros(3, len(scene)).index_add_(1, car, found.float())
    return (partly > 1) & (wholly == 0), intersections > 0


def _road_position(scenes: Sequence[Scene], motion: Motion, vehicle: Vehicle) -> tuple[Tensor, Tensor]:
    """At each step, whether a corner is off the road. Then the most that the centre moves off the route in a window."""
    x, y = motion.ahead(vehicle.axle_to_centre)
    outlines = Outlines(
        [(scene.polygons, area) for area in (Area.DRIVABLE, Area.ON_ROUTE) for scene in scenes], x.device
    )
    road, route = torch.arange(outlines.regions, device=x.device).view(2, 1, -1, 1)
    inside = outlines.cover(torch.stack([road, road, road, road, route]), *motion.corners_and(vehicle, (x, y)))
    moved = torch.hypot(x.diff(dim=0), y.diff(dim=0)) * ~inside[4, 1:]
    total = pad(moved, (0, 0, 0, 0, 1, 0)).cumsum(0)
    windows = total[OFF_ROUTE_WINDOW:] - total[: STEPS - OFF_ROUTE_WINDOW]
    return ~(inside[0] & inside[1] & inside[2] & inside[3]), windows.amax(0)


def _progress(scenes: Sequence[Scene], states: Tensor, vehicle: Vehicle) -> Tensor:
    x, y, heading = torch.cat([states[:3, 0, :, :1], states[:3, -1]], dim=2)  # all cars of a scene start alike
    centre = x + vehicle.axle_to_centre * heading.cos(), y + vehicle.axle_to_centre * heading.sin()
    arcs = arc_positions([scene.centerline for scene in scenes], *centre)
    return (arcs[:, 1:] - arcs[:, :1]).clamp_min(0)
