"""When each car first touches each object, as driven and as projected ahead for time to collision."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.batch import first_step, join, least, owners, pick, where
from emplan_ros.scoring.motion import Motion
from emplan_ros.scoring.scene import DT, STEPS, Objects

PROJECTIONS, PROJECTION_STEPS = 4, 3  # the car is projected 0, 3, 6 and 9 steps ahead
REACH = (PROJECTIONS - 1) * PROJECTION_STEPS
MIN_PROJECTED_SPEED = 0.005
SPAN = 6  # steps that share a bounding box
SPANS = -(-STEPS // SPAN)
FAR_M = 1e9  # where absent objects are put


class Boxes(NamedTuple):
    x: Tensor
    y: Tensor
    cos: Tensor
    sin: Tensor
    half_length: Tensor
    half_width: Tensor


class Contacts(NamedTuple):
    """A list of first touches."""

    projected: Tensor  # whether it is of the time-to-collision test
    car: Tensor  # index into scenes x cars
    step: Tensor
    object: Tensor  # index within its scene
    ego: Motion  # at `step`, not projected
    box: Boxes  # of the object when touched
    dynamic: Tensor
    stopped: Tensor


def touch(ego: Motion, forward: Tensor | float, half_length: float, half_width: float, box: Boxes) -> Tensor:
    """Whether a box on the car's axis, centred `forward` of the rear axle, touches `box`: no axis separates them."""
    dx, dy = box.x - ego.x, box.y - ego.y
    along = (dx * ego.cos).addcmul_(dy, ego.sin).sub_(forward)
    across = dy.mul_(ego.cos).addcmul_(dx, ego.sin, value=-1)
    cos = (box.cos * ego.cos).addcmul_(box.sin, ego.sin)
    sin = (box.sin * ego.cos).addcmul_(box.cos, ego.sin, value=-1)
    box_along = (along * cos).addcmul_(across, sin).abs_().sub_(box.half_length)
    box_across = (across * cos).addcmul_(along, sin, value=-1).abs_().sub_(box.half_width)
    cos, sin = cos.abs_(), sin.abs_()
    gap = box_along.sub_(cos, alpha=half_length).sub_(sin, alpha=half_width)
    gap.clamp_min_(box_across.sub_(sin, alpha=half_length).sub_(cos, alpha=half_width))
    for offset, length_share, width_share, own in ((along, cos, sin, half_length), (across, sin, cos, half_width)):
        offset.abs_().addcmul_(length_share, box.half_length, value=-1).addcmul_(width_share, box.half_width, value=-1)
        gap.clamp_min_(offset.sub_(own))
    return gap <= 0


def first_contacts(scenes: Sequence[Objects], motion: Motion, vehicle: Vehicle) -> Contacts:
    device, cars = motion.x.device, motion.x.shape[2]
    scene = owners([len(objects.sizes) for objects in scenes], device)
    x, y, heading = join(scenes, "poses", device, axis=1).permute(2, 0, 1).contiguous()
    absent = (x + y + heading).isnan()
    heading = heading.nan_to_num()
    poses = torch.stack([x.masked_fill(absent, FAR_M), y.masked_fill(absent, FAR_M), heading.cos(), heading.sin()])
    halves = join(scenes, "sizes", device).T.contiguous() / 2

    # The last span is filled up with a step that touches nothing.
    ego = pad(torch.stack(motion), (0, 0, 0, 0, 0, SPANS * SPAN - STEPS), value=torch.nan)
    span, thing, car = _near(_object_bounds(poses, halves, absent), _ego_bounds(motion, vehicle), scene)
    car += pick(scene, thing) * cars

    all_cars, things = motion.x[0].numel(), len(scene)
    ego_spans = ego.view(5, SPANS, SPAN, all_cars).transpose(1, 2).flatten(2)
    object_spans = poses.unfold(1, SPAN + REACH, SPAN).permute(0, 3, 1, 2).flatten(2)
    near_ego = Motion(*pick(ego_spans, span * all_cars + car)[:, :, None])
    near_poses = pick(object_spans, span * things + thing).unfold(1, REACH + 1, 1)[..., ::PROJECTION_STEPS]
    seconds = torch.arange(PROJECTIONS, device=device)[:, None] * (PROJECTION_STEPS * DT)
    forward = (near_ego.speed * seconds).add_(vehicle.axle_to_centre)
    boxes = Boxes(*near_poses.transpose(2, 3).contiguous(), *pick(halves, thing))
    touching = touch(near_ego, forward, vehicle.length / 2, vehicle.width / 2, boxes)  # [SPAN, PROJECTIONS, pairs]

    # Touches are ordered by step, then by projection.
    driven = first_step(touching[:, 0]) * PROJECTIONS
    foreseen = first_step((touching & (near_ego.speed >= MIN_PROJECTED_SPEED)).flatten(0, 1))
    orders = torch.stack([driven, foreseen])
    projected, pair = where(orders >= 0)
    order = orders[projected, pair] + pick(span, pair) * (SPAN * PROJECTIONS)
    thing, car = pick(thing, pair), pick(car, pair)
    group = (thing * cars + car % cars) * 2 + projected
    (first,) = where(order == pick(least(order, group, things * cars * 2), group))
    projected, order, thing, car = pick(torch.stack([projected, order, thing, car]), first)

    step = order // PROJECTIONS
    object_step = step + order % PROJECTIONS * PROJECTION_STEPS
    return Contacts(
        projected=projected.bool(),
        car=car,
        step=step,
        object=thing - torch.searchsorted(scene, pick(scene, thing)),
        ego=Motion(*pick(ego.flatten(1), step * all_cars + car)),
        box=Boxes(*pick(poses.flatten(1), object_step * things + thing), *pick(halves, thing)),
        dynamic=pick(join(scenes, "dynamic", device), thing),
        stopped=pick(join(scenes, "stopped", device), thing),
    )


def _near(objects: Tensor, ego: Tensor, scene: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The (span, object, car of its scene) whose bounds overlap. Most objects are far from all cars at once."""
    span, thing = where((objects + pick(ego.amax(3), scene)).amin(0) >= 0)
    bounds = ego.flatten(1, 2).index_select(1, span * ego.shape[2] + pick(scene, thing))
    row, car = where(bounds.add_(objects[:, span, thing, None]).amin(0) >= 0)
    return pick(span, row), pick(thing, row), car


def _object_bounds(poses: Tensor, halves: Tensor, absent: Tensor) -> Tensor:
    """[4, SPANS, objects]: minus the least x and y, then the greatest, over all that a span's projections can meet."""
    turned = poses[2:].abs()
    radius = turned * halves[0] + turned.flip(0) * halves[1]
    reach = torch.cat([radius - poses[:2], radius + poses[:2]]).masked_fill_(absent, -FAR_M)
    return reach.unfold(1, SPAN + REACH, SPAN).transpose(2, 3).amax(2)


def _ego_bounds(motion: Motion, vehicle: Vehicle) -> Tensor:
    """[4, SPANS, scenes, cars]: the greatest x and y, then minus the least. Added to an object's, all are overlaps."""
    extension = motion.speed * (REACH * DT / 2)
    direction = torch.stack([motion.cos, motion.sin])
    centre = torch.stack([motion.x, motion.y]).addcmul_(direction, extension + vehicle.axle_to_centre)
    direction.abs_()
    radius = (direction * extension.add_(vehicle.length / 2)).add_(direction.flip(0), alpha=vehicle.width / 2)
    reach = pad(torch.cat([radius + centre, radius - centre]), (0, 0, 0, 0, 0, SPANS * SPAN - STEPS), value=-FAR_M)
    return reach.view(4, SPANS, SPAN, *reach.shape[2:]).amax(2)
