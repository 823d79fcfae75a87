"""What a replay found, and what its figures must not be taken for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.bags.identity import Identity
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.passage import Passage

Summary = dict[str, Any]
_OTHER_CLOCK_MS = 10_000


def summarise(weights: Sequence[str], passages: Sequence[Passage], vehicle: Vehicle) -> Summary:
    first = passages[0]
    bag, inputs, moments = first.recording.bag, first.recording.inputs, first.moments
    identity = Identity.of(bag, inputs.cameras[0])
    checkpoints = [_checkpoint(name, each, identity, vehicle) for name, each in zip(weights, passages, strict=True)]
    caveats = [f"{note}." for note in bag.notes]
    if first.interrupted:
        caveats.append(f"Interrupted. `--start {moments['second'][-1] + 1e-3:.3f}`, with another -o, replays the rest.")
    if first.hindsight:
        caveats.append(
            "Commands come from hindsight: the bag has no route, so the planner was told to turn where the car turned."
        )
    for name, passage, checkpoint in zip(weights, passages, checkpoints, strict=True):
        if checkpoint["trained_on_this_bag"]:
            caveats.append(f"{name} was trained on this bag: its errors show how it fits, not how it drives.")
        elif twin := next((each for each in _trained_bags(passage) if each.overlaps(identity)), None):
            caveats.append(f"{name} was trained on {twin.name}, recorded at the same time: this may be the same drive.")
    delays = moments["delay_ms"]
    return {
        "kind": "replay",
        "bag": str(bag.path),
        "complete": not first.interrupted,
        "cameras": list(inputs.cameras),
        "odometry": inputs.odometry,
        "commands": "hindsight" if first.hindsight else ", ".join(inputs.guidance) or "forward",
        "caveats": caveats,
        "checkpoints": checkpoints,
        "constant_velocity": measures.errors(measures.constant_velocity(moments), moments),
        "driven_lateral_acceleration": measures.spread(measures.lateral_acceleration(moments["driven"], moments)),
        "recorded_delay_ms": measures.spread(np.where(np.abs(delays) < _OTHER_CLOCK_MS, delays, np.nan)),
        "comparison": measures.compare(*paired_displacements(*passages)) if len(passages) > 1 else None,
    }


def paired_displacements(first: Passage, second: Passage) -> tuple[Array, Array]:
    """Each checkpoint's mean displacement at the first one's moments."""
    own, theirs = (measures.displacement(each.moments["plan"], each.moments) for each in (first, second))
    partners = measures.partners(first.moments, second.moments)
    return own, np.where(partners >= 0, theirs[partners], np.nan)


def objections(summary: Summary, limit_m: float) -> list[str]:
    """Why a replay fails as a regression gate. Time spent parked cannot dilute an error until it passes."""
    found = []
    for checkpoint in summary["checkpoints"]:
        if (errors := checkpoint["errors"]) is None:
            found.append(f"{checkpoint['weights']}: no moment could be scored")
        elif (worst := max(errors["mean_displacement_m"], errors["mean_displacement_moving_m"] or 0)) > limit_m:
            found.append(f"{checkpoint['weights']}: a mean displacement of {worst:.3f} m is above {limit_m:g} m")
    return found


def as_text(summary: Summary) -> str:
    lines = []
    for each in summary["checkpoints"]:
        counts = f"{each['plans']} plans, {each['scored']} scored, {sum(each['stops'].values())} stops"
        unplanned = f"{sum(each['unplanned_frames'].values())} frames not planned"
        lines.append(f"{each['weights']}: {_mean(each['errors'])}; {counts}, {unplanned}.")
        lines += [f"  {row['count']} stops, {row['code']}: {row['source']}: {row['text']}" for row in each["faults"]]
    if rules := summary["rules"]:
        for each, scores in zip(summary["checkpoints"], rules["drivers"].values(), strict=False):
            if known := scores["pdms"]["known"]:
                judged = f"in the {known} of {rules['moments']} moments that the LiDAR judges"
                lines.append(f"{each['weights']}: a hindsight PDMS of {scores['pdms']['mean']:.1f}, {judged}.")
        lines += [f"No scene for {count} moments: {cause}" for cause, count in rules["without_scene"].items()]
    return "\n".join([*lines, f"Constant velocity: {_mean(summary['constant_velocity'])}.", *summary["caveats"]])


def _mean(errors: Summary | None) -> str:
    return f"{errors['mean_displacement_m']:.2f} m from the driven path on average" if errors else "nothing to score"


def _checkpoint(name: str, passage: Passage, identity: Identity, vehicle: Vehicle) -> Summary:
    moments = passage.moments
    return {
        "weights": name,
        "device": str(passage.pilot.planner.device),
        "trained_on_this_bag": any(each.digest == identity.digest for each in _trained_bags(passage)),
        "coverage": str(passage.pilot.observer.coverage),
        "plans": len(moments),
        "scored": int(moments["scored"].sum()),
        "unscored": dict(passage.unscored),
        "unplanned_frames": dict(passage.unplanned),
        "stops": dict(passage.stops.by_code),
        "faults": passage.stops.rows,
        "errors": measures.errors(moments["plan"], moments),
        "comfortable_share": measures.comfortable_shares(moments, vehicle),
        "lateral_acceleration": measures.spread(measures.lateral_acceleration(moments["plan"], moments)),
        "jump_m": measures.spread(moments["jump_m"]),
        "planning_ms": measures.spread(moments["planning_ms"]),
    }


def _trained_bags(passage: Passage) -> list[Identity]:
    logs = (log for run in passage.pilot.planner.checkpoint.trained_on for log in run.logs)
    return [identity for identity in map(Identity.parse, logs) if identity]
