"""Why a trajectory lost points, in words."""

from emplan_ros.scoring.comfort import BOUNDS
from emplan_ros.scoring.scene import DT, Scene
from emplan_ros.scoring.scores import Scores


def explain(scene: Scene, scores: Scores) -> list[str]:
    """A sentence for each fault of one trajectory, such as `scores[0, 7]`, the gravest first."""
    reasons = []
    if scores.nc < 1:
        what = _object(scene, int(scores.collision_object))
        reasons.append(f"NC: collides with {what} at {_time(int(scores.collision_step))}.")
    if scores.dac < 1:
        reasons.append(f"DAC: a corner leaves the drivable area at {_time(int(scores.off_road_step))}.")
    if scores.red_light < 1:
        reasons.append(f"Red light: crosses the stop line at {_time(int(scores.red_light_step))}.")
    if scores.ttc < 1:
        what = _object(scene, int(scores.ttc_object))
        reasons.append(f"TTC: under a second from {what} at {_time(int(scores.ttc_step))}.")
    for (name, unit, lower, upper), (low, high) in zip(BOUNDS, scores.comfort_range.tolist(), strict=True):
        if scores.comfort < 1 and (low <= lower or high >= upper):
            value, bound = (low, lower) if lower - low > high - upper else (high, upper)
            reasons.append(f"Comfort: {name} reaches {value:.2f} {unit}; the bound is {bound:.2f}.")
    if scores.nc * scores.dac > 0 and scores.ep < 1:
        made, reference = float(scores.progress), float(scores.reference_progress)
        halved = ", halved for the collision," if scores.nc < 1 else ""
        reasons.append(f"EP: makes {made:.1f} m{halved} where the reference makes {reference:.1f} m.")
    if scores.ddc < 1:
        reasons.append(f"DDC: drives {float(scores.off_route_m):.1f} m outside the route's lanes in about a second.")
    return reasons


def _object(scene: Scene, index: int) -> str:
    objects = scene.objects
    kind = ("stopped" if objects.stopped[index] else "moving") if objects.dynamic[index] else "static"
    return f"{kind} object {index} ({objects.sizes[index, 0]:.1f} x {objects.sizes[index, 1]:.1f} m)"


def _time(step: int) -> str:
    return f"{step * DT:.1f} s (step {step})"
