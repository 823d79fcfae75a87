"""The scorer's verdicts on a replay's plans, against what the bag's LiDAR went on to see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.observation import EgoState
from emplan_ros.core.progress import progress
from emplan_ros.logs.bags.sweeps import Sweeps
from emplan_ros.runs.replay.measures import constant_velocity, partners
from emplan_ros.runs.replay.passage import Passage
from emplan_ros.scoring import known_scores, score
from emplan_ros.sensors.calibration import Calibration

RULES = ("nc", "dac", "ep", "ttc", "pdms")


def rule_scores(passages: Sequence[Passage], topic: str, calibration: Calibration) -> dict[str, Any]:
    """Of one moment a second, as a scene costs more than a plan. Each mean, of 0 to 100, is over the known verdicts."""
    recording, moments = passages[0].recording, passages[0].moments
    matches = np.array([partners(moments, each.moments) for each in passages])
    usable = np.flatnonzero(moments["scored"] & (matches >= 0).all(0))
    chosen = usable[np.unique(np.floor(moments["second"][usable]), return_index=True)[1]]
    sweeps, names = Sweeps(recording, topic, calibration), ["first", "second"][: len(passages)]
    names += ["driven", "constant_velocity"]
    sums, counts = np.zeros((2, len(RULES), len(names)))
    for index in progress(chosen.tolist(), "Judging", len(chosen)):
        moment = moments[index]
        ego = EgoState(moment["pose"], moment["velocity"], moment["acceleration"])
        try:
            scene = sweeps.scene(int(moment["stamp_ns"]), recording.bag.span_ns[0] + round(moment["second"] * 1e9), ego)
        except InputError as error:  # the plans are made, and are worth having without these scores
            sweeps.unjudged[str(error)] = len(chosen)
            break
        if scene:
            plans = [each.moments["plan"][at] for each, at in zip(passages, matches[:, index], strict=True)]
            paths = np.array([[*plans, moment["driven"], constant_velocity(moments[index : index + 1])[0]]])[:, :, 1:]
            scores = score([scene], paths, calibration.vehicle)
            known = known_scores([scene], scores, calibration.vehicle)
            judged = np.array([getattr(known, rule)[0].numpy() for rule in RULES])
            sums += judged * np.array([getattr(scores, rule)[0].numpy() for rule in RULES])
            counts += judged
    drivers = {
        name: {
            rule: {"mean": round(100 * total / count, 2) if count else None, "known": int(count)}
            for rule, total, count in zip(RULES, totals, known_counts, strict=True)
        }
        for name, totals, known_counts in zip(names, sums.T.tolist(), counts.T.tolist(), strict=True)
    }
    return {"lidar": topic, "moments": len(chosen), "without_scene": dict(sweeps.unjudged), "drivers": drivers}
