"""PDM-Closed, the rule-based planner whose progress NAVSIM measures every other plan against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scenes.proposals import follow, shifted
from emplan_ros.scenes.roads import local_polygons, open_rings
from emplan_ros.scenes.traffic import Boxes, forecast, nearest, touching
from emplan_ros.scoring import Extended, Objects, Polygons, Scene
from emplan_ros.scoring.arrays import Values
from emplan_ros.scoring.scene import STEPS
from emplan_ros.scoring.scorer import extended_unchecked, require_finite, score_unchecked

OFFSETS = (0.0, -1.0, 1.0)  # metres to the left of the centreline
SPEED_FRACTIONS = (0.2, 0.4, 0.6, 0.8, 1.0)
DEFAULT_SPEED_LIMIT = 15.0


@dataclass(frozen=True, eq=False)
class Situation:
    """All that is known at one moment."""

    pose: Array  # [3] of the rear axle, in the map's frame
    velocity: Array  # [2] in the ego frame
    acceleration: Array  # [2] in the ego frame
    polygons: Polygons  # in the ego frame, from RoadMap.polygons
    centerline: Array  # [M, 3] poses along the route, in the map's frame
    speed_limit: float | None
    boxes: Boxes
    red: Sequence[shapely.Polygon] = ()  # the route's lanes beyond a red light, in the map's frame

    def scene(self, objects: Objects) -> Scene:
        """For the scorer, with no reference progress yet."""
        line = shapely.simplify(shapely.linestrings(self.centerline[:, :2]), 1e-6, preserve_topology=False)
        centerline = to_local(self.pose, shapely.get_coordinates(line))
        return Scene(self.velocity, self.acceleration, self.polygons, centerline, objects)


def propose(now: Situation, vehicle: Vehicle = Vehicle()) -> tuple[Array, Scene]:
    """PDM-Closed's [15, 41, 3] plans in the ego frame, and the forecast that it judges them by."""
    boxes = nearest(now.boxes, now.pose, vehicle)
    paths = [shifted(now.centerline, offset) for offset in OFFSETS]
    speeds = [fraction * (now.speed_limit or DEFAULT_SPEED_LIMIT) for fraction in SPEED_FRACTIONS]
    plans = follow(paths, speeds, now.pose, now.velocity[0], boxes, now.red, vehicle)
    boxes = boxes[~touching(boxes, now.pose, vehicle)]
    return to_local(now.pose, plans), now.scene(boxes.objects(forecast(boxes), now.pose))


def build_scenes(
    situations: Sequence[Situation],
    futures: Sequence[Objects],
    vehicle: Vehicle = Vehicle(),
    proposed: Sequence[tuple[Array, Scene]] = (),
) -> tuple[list[Scene], Array]:
    """The scenes in which objects move as in `futures`, and PDM-Closed's [B, 41, 3] plans in the ego frame.

    `proposed` is what `propose` gave for each situation, if that is at hand.
    """
    proposals, forecasts = zip(*(proposed or [propose(now, vehicle) for now in situations]), strict=True)
    plans = np.stack(proposals)
    require_finite(plans)
    foreseen = score_unchecked(forecasts, plans, vehicle)
    chosen = plans[np.arange(len(plans)), foreseen.with_reference(_most(foreseen.safe_progress)).pdms.argmax(-1)]

    scenes = [replace(scene, objects=future) for scene, future in zip(forecasts, futures, strict=True)]
    progress = score_unchecked(scenes, chosen[:, None], vehicle).safe_progress[:, 0].tolist()
    return [replace(scene, reference_progress=made) for scene, made in zip(scenes, progress, strict=True)], chosen


def build_extended_scenes(
    situations: Sequence[Situation],
    futures: Sequence[tuple[Objects, Extended]],
    vehicle: Vehicle = Vehicle(),
    proposed: Sequence[tuple[Array, Scene]] = (),
) -> tuple[list[Scene], Array]:
    """The same for EPDMS, by whose rules PDM-Closed then chooses. Each `Extended` is given its reference."""
    proposals, forecasts = zip(*(proposed or [propose(now, vehicle) for now in situations]), strict=True)
    plans = np.stack(proposals)
    lit = [replace(scene, extended=_red_lights(now)) for scene, now in zip(forecasts, situations, strict=True)]
    foreseen = extended_unchecked(lit, plans, vehicle, reactive=False)
    foreseen = replace(foreseen, unfiltered=foreseen.unfiltered.with_reference(_most(foreseen.safe_progress)))
    chosen = plans[np.arange(len(plans)), foreseen.epdms.argmax(-1)]
    return [
        replace(scene, objects=objects, extended=replace(extended, reference=plan))
        for scene, (objects, extended), plan in zip(forecasts, futures, chosen, strict=True)
    ], chosen


def _most(progress: Values) -> Values:
    return progress.max(-1)


def _red_lights(now: Situation) -> Extended:
    """The forecast is that they stay red."""
    lanes = local_polygons(now.pose, [(0, open_rings(polygon)) for polygon in now.red])
    return Extended(red_lanes=lanes, red=np.ones((STEPS, len(now.red))))
