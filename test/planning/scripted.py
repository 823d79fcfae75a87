"""A planner whose network is replaced by a script, which the brightness of the picture selects."""

import time
from enum import IntEnum

import numpy as np

from emplan_ros.core.plan import HEADS, WAYPOINT_TIMES
from emplan_ros.policy.checkpoint import Checkpoint, TrainingRun
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.fitness import Fitness, HeldOutError
from emplan_ros.policy.model import Policy
from test.sensors.messages import RIG, tiles

SPEED = 10.0
FIT = Fitness(15, 3600, HeldOutError(True, 600, 1, 2))
CAR = "vehicle: {width: 2.297, front: 4.049, rear: 1.127, wheelbase: 3.089}"
Script = IntEnum("Script", ["CRUISE", "NAN", "SIDEWAYS", "UNSAFE", "CRASH", "HANG"])


def picture(camera, script=Script.CRUISE, number=0):
    """Faint tiles that differ with `number`, or the camera would count as blank or frozen."""
    return 30 * np.uint8(script) - np.uint8(10) + tiles(camera.height, camera.width, number) // np.uint8(12)


def checkpoint():
    trained_on = (TrainingRun("bag", ("made up",), 1, 1),)
    return Checkpoint(Policy(PRESETS["small"]), RIG, HEADS, trained_on, unsafe_threshold=0.2, fitness=FIT)


class ScriptedInference:
    """Stands in for `CpuInference`. Cruising, it bends the way that the command says."""

    def __init__(self, *_):
        pass

    def __call__(self, strip, status):
        script = round(float(np.median(strip[:, 180:200])) / 30)
        along = SPEED * WAYPOINT_TIMES
        curvature = 0.01 * (status[0] - status[2])
        poses = np.stack([along, curvature * along**2 / 2, np.arctan(curvature * along)], -1)[None].repeat(2, 0)
        scores = np.full((2, 6), 0.1 if script == Script.UNSAFE else 0.9)
        if script == Script.NAN:
            poses[1, 3, 0] = np.nan
        elif script == Script.SIDEWAYS:
            poses[:, 4:, 1] += 6
        elif script == Script.CRASH:
            raise RuntimeError("CUDA error:\nthe device fell off the bus")
        elif script == Script.HANG:
            time.sleep(3600)
        return poses, scores, np.array([-0.1, -0.5])


if __name__ == "__main__":
    from emplan_ros.inference import cpu
    from emplan_ros.nodes.planner import PlannerNode
    from emplan_ros.nodes.process import run

    cpu.CpuInference = ScriptedInference
    run(PlannerNode)
