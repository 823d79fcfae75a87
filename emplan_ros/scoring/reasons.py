"""Why a trajectory lost points, in words."""

from emplan_ros.scoring.comfort import BOUNDS
from emplan_ros.scoring.scene import DT, Scene
from emplan_ros.scoring.scores import ExtendedScores, Scores


def explain(scene: Scene, scores: Scores | ExtendedScores) -> list[str]:
    """A sentence for each fault of one trajectory, such as `scores[0, 7]`, the gravest first."""
    causes = scores.unfiltered if isinstance(scores, ExtendedScores) else scores
    v2 = causes is not scores
    off_route = f"DDC: drives {float(causes.off_route_m):.1f} m outside the route's lanes in about a second."
    reasons = []
    if scores.nc < 1:
        what = _object(scene, int(causes.collision_object))
        reasons.append(f"NC: collides with {what} at {_time(int(causes.collision_step))}.")
    if scores.dac < 1:
        reasons.append(f"DAC: a corner leaves the drivable area at {_time(int(causes.off_road_step))}.")
    if scores.tlc < 1:
        reasons.append(f"TLC: is in a lane behind a red light at {_time(int(causes.red_lane_step))}.")
    if scores.ddc < 1 and v2:
        reasons.append(off_route)
    if causes.red_light < 1:
        reasons.append(f"Red light: crosses the stop line at {_time(int(causes.red_light_step))}.")
    if scores.ttc < 1:
        what = _object(scene, int(causes.ttc_object))
        reasons.append(f"TTC: under a second from {what} at {_time(int(causes.ttc_step))}.")
    if scores.lk < 1:
        reasons.append(f"LK: has been over 0.5 m off the centreline for 2 s at {_time(int(causes.off_centre_step))}.")
    for (name, unit, lower, upper), (low, high) in zip(BOUNDS, causes.comfort_range.tolist(), strict=True):
        if causes.comfort < 1 and (low <= lower or high >= upper):
            value, bound = (low, lower) if lower - low > high - upper else (high, upper)
            reasons.append(f"{'HC' if v2 else 'Comfort'}: {name} reaches {value:.2f} {unit}; the bound is {bound:.2f}.")
    if scores.nc * scores.dac > 0 and scores.ep < 1:
        made, reference = float(causes.progress), float(causes.reference_progress)
        halved = ", halved for the collision," if scores.nc < 1 and not v2 else ""
        reasons.append(f"EP: makes {made:.1f} m{halved} where the reference makes {reference:.1f} m.")
    if scores.ddc < 1 and not v2:
        reasons.append(off_route)
    return reasons


def _object(scene: Scene, index: int) -> str:
    objects = scene.objects
    kind = ("stopped" if objects.stopped[index] else "moving") if objects.dynamic[index] else "static"
    return f"{kind} object {index} ({objects.sizes[index, 0]:.1f} x {objects.sizes[index, 1]:.1f} m)"


def _time(step: int) -> str:
    return f"{step * DT:.1f} s (step {step})"
