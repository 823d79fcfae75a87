"""What a replay found, and what its figures must not be taken for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.bags.identity import Identity
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.planning.backends import backends
from emplan_ros.reports.moment import ShownMoment
from emplan_ros.runs.replay import measures
from emplan_ros.runs.replay.replay_pass import ReplayPass
from emplan_ros.runs.replay.review import Review
from emplan_ros.runs.replay.settings import NODE_PARAMETERS, ReplaySettings

Summary = dict[str, Any]
LEAST_JUDGED = 0.9


def summarise(
    weights: Sequence[str], passes: Sequence[ReplayPass], review: Review, settings: ReplaySettings
) -> Summary:
    first = passes[0]
    bag, inputs, moments = first.recording.bag, first.recording.inputs, first.moments
    identity, vehicle = Identity.of(bag, inputs.cameras[0]), settings.calibration.vehicle
    checkpoints = [_checkpoint(name, each, identity, vehicle) for name, each in zip(weights, passes, strict=True)]
    caveats = [f"{note}." for note in bag.notes]
    if first.interrupted:
        caveats.append(f"Interrupted. `--start {moments['second'][-1] + 1e-3:.3f}`, with another -o, replays the rest.")
    if first.hindsight:
        caveats.append(
            "Commands come from hindsight: the bag has no route, so the planner was told to turn where the car turned."
        )
    for name, each in zip(weights, passes, strict=True):
        caveats += _doubts(name, each, identity)
    return {
        "kind": "replay",
        "bag": str(bag.path),
        "identity": str(identity),
        "files": file_sizes(bag),
        "complete": not first.interrupted,
        "cameras": list(inputs.cameras),
        "odometry": inputs.odometry,
        "commands": "hindsight" if first.hindsight else ", ".join(inputs.guidance) or "forward",
        "parameters": _parameters(settings),
        "caveats": list(dict.fromkeys(caveats)),
        "checkpoints": checkpoints,
        "constant_velocity": measures.errors(measures.constant_velocity(moments), moments),
        "driven_lateral_acceleration": measures.spread(measures.lateral_acceleration(moments["driven"], moments)),
        "recorded_delay_ms": measures.delays(moments),
        "comparison": measures.compare(*paired_displacements(moments, passes[1].moments)) if passes[1:] else None,
        "live": review.live.summary(len(moments)) if review.live else None,
        "rules": review.rules.summary() if review.rules else None,
        "worst": [_listed(event.moment) for event in review.lists["worst"].events],
    }


def file_sizes(bag: Bag) -> dict[str, int]:
    return {file.path.name: file.path.stat().st_size for file in bag.files}


def paired_displacements(moments: Array, others: Array) -> tuple[Array, Array]:
    """Two planners' mean displacements at the first one's moments."""
    own, theirs = (measures.displacement(each["plan"], each) for each in (moments, others))
    partners = np.array(list(map(measures.MomentIndex(others).find, moments)))
    return own, np.where(partners >= 0, theirs[partners], np.nan)


def objections(summary: Summary, limit_m: float) -> list[str]:
    """Why a replay fails as a regression gate. Neither parking nor a dead sensor can hide an error until it passes."""
    found = []
    for checkpoint in summary["checkpoints"]:
        name, errors = checkpoint["weights"], checkpoint["errors"]
        if errors is None:
            found.append(f"{name}: no moment could be scored")
        elif (worst := max(errors["mean_displacement_m"], errors["mean_displacement_moving_m"] or 0)) > limit_m:
            found.append(f"{name}: a mean displacement of {worst:.3f} m is above {limit_m:g} m")
        elif checkpoint["judged_share"] < LEAST_JUDGED:
            found.append(_unjudged(name, checkpoint["judged_share"]))
    return found


def as_text(summary: Summary) -> str:
    lines = []
    for each in summary["checkpoints"]:
        counts = f"{each['plans']} plans, {each['scored']} scored, {sum(each['stops'].values())} stops"
        unplanned = f"{sum(each['unplanned_frames'].values())} frames not planned"
        lines.append(f"{each['weights']}: {_mean(each['errors'])}; {counts}, {unplanned}.")
        lines += [f"  {row['count']} stops, {row['code']}: {row['source']}: {row['text']}" for row in each["faults"]]
        lines.append("  " + " ".join(f"{name.capitalize()}: {text}." for name, text in each["backends"].items()))
        if check := each["obstacle_check"]:
            lines.append(f"  The obstacle check on {check['lidar']} overruled {check['overruled']} first choices.")
        if turn := each["turn"]:
            lines.append(f"  {_undone(turn)}")
    if live := summary["live"]:
        lines.append(f"The live node: {_mean(live['errors'])}; {live['plans']} plans, {live['stops']} stops.")
        lines.append(f"  Of the {live['matched']} that were replayed too, {live['different']} differ.")
    if rules := summary["rules"]:
        for each, scores in zip(summary["checkpoints"], rules["drivers"].values(), strict=False):
            if known := scores["pdms"]["known"]:
                judged = f"in the {known} of {rules['moments']} moments that the LiDAR judges"
                lines.append(f"{each['weights']}: a hindsight PDMS of {scores['pdms']['mean']:.1f}, {judged}.")
        lines += [f"No scene for {count} moments: {cause}" for cause, count in rules["without_scene"].items()]
    return "\n".join([*lines, f"Constant velocity: {_mean(summary['constant_velocity'])}.", *summary["caveats"]])


def _mean(errors: Summary | None) -> str:
    return f"{errors['mean_displacement_m']:.2f} m from the driven path on average" if errors else "nothing to score"


def _undone(turn: Summary) -> str:
    if turn["undone"] is None:
        return f"Turned by {turn['degrees']:g} degrees: no moment in which both the car and the plans move."
    scale = "1 sees the road, 0 only extrapolates"
    return (
        f"Turned by {turn['degrees']:g} degrees, it undoes {turn['undone']:.2f} in {turn['moments']} moments ({scale})."
    )


def _unjudged(name: str, share: float) -> str:
    return f"{name}: only {share:.0%} of the time could be judged, for lack of frames or of steady odometry"


def _doubts(name: str, replayed: ReplayPass, identity: Identity) -> list[str]:
    checkpoint, trained_bags, doubts = replayed.pilot.planner.checkpoint, _trained_bags(replayed), []
    if replayed.judged_share < LEAST_JUDGED:
        doubts.append(f"{_unjudged(name, replayed.judged_share)}.")
    if checkpoint.caveat:
        doubts.append(checkpoint.caveat)
    sources = {run.source for run in checkpoint.trained_on}
    if sources and (not checkpoint.fitness.real_s if checkpoint.fitness else sources == {"sim"}):
        doubts.append(f"{name} was fitted only to the simulator: it has seen no real drive, and must not steer a car.")
    if any(each.digest == identity.digest for each in trained_bags):
        doubts.append(f"{name} was trained on this bag: its errors show how it fits, not how it drives.")
    elif twin := next((each for each in trained_bags if each.overlaps(identity)), None):
        doubts.append(f"{name} was trained on {twin.name}, recorded at the same time: this may be the same drive.")
    return doubts


def _parameters(settings: ReplaySettings) -> Summary:
    """Those that are not at the node's defaults."""
    defaults = ReplaySettings(settings.choices, settings.calibration)
    return {name: value for name in NODE_PARAMETERS if (value := getattr(settings, name)) != getattr(defaults, name)}


def _listed(moment: ShownMoment) -> Summary:
    place = {"second": moment.second, "stamp_ns": int(moment.stamp_ns)}
    return {**place, "displacement_m": moment.errors_m["plan"], "collision": moment.collision, "stop": moment.stop}


def _checkpoint(name: str, replayed: ReplayPass, identity: Identity, vehicle: Vehicle) -> Summary:
    moments = replayed.moments
    return {
        "weights": name,
        "device": str(replayed.pilot.planner.device),
        "backends": backends(replayed.pilot),
        "trained_on_this_bag": any(each.digest == identity.digest for each in _trained_bags(replayed)),
        "coverage": str(replayed.pilot.observer.coverage),
        "plans": len(moments),
        "scored": int(moments["scored"].sum()),
        "judged_share": replayed.judged_share,
        "unscored": dict(replayed.unscored),
        "unplanned_frames": dict(replayed.unplanned),
        "stops": dict(replayed.stops.by_code),
        "faults": replayed.stops.rows,
        "errors": measures.errors(moments["plan"], moments),
        "comfortable_share": measures.comfortable_shares(moments, vehicle),
        "lateral_acceleration": measures.spread(measures.lateral_acceleration(moments["plan"], moments)),
        "jump_m": measures.spread(moments["jump_m"]),
        "obstacle_check": {"lidar": replayed.lidar, "overruled": replayed.overruled} if replayed.lidar else None,
        "turn": replayed.turn.summary() if replayed.turn else None,
        "planning_ms": measures.spread(moments["planning_ms"]),
    }


def _trained_bags(replayed: ReplayPass) -> list[Identity]:
    logs = (log for run in replayed.pilot.planner.checkpoint.trained_on for log in run.logs)
    return [identity for identity in map(Identity.parse, logs) if identity]
