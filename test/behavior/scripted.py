"""A behaviour model that is a script: it says what it is told, as in "LEFT_CHANGE STOP", and keeps what it saw."""

import sys
import time
from types import SimpleNamespace

from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.sim.rig import behavior_rig


def checkpoint(frames=2, lidar=False):
    config = SimpleNamespace(strip_size=(512, 96), frames=frames, frame_period_s=0.5, needs_lidar=lidar)
    config.lane_ranges = lidar
    return SimpleNamespace(rig=behavior_rig(), config=config, trained_on=[SimpleNamespace(source="sim")])


class ScriptedAdvisor:
    def __init__(self, checkpoint, device="cpu", threads=None):
        self.checkpoint, self.device, self.percepts = checkpoint, device, []

    def decide(self, percept, instruction):
        if instruction == "crash":
            raise RuntimeError("CUDA error:\nout of memory")
        self.percepts.append(percept)
        path, speed = (instruction or "FOLLOW ACCELERATE").split()
        self._words = ["I", "was", "told", path, speed]
        return Decision(percept.stamp_ns, PathState[path], SpeedState[speed])

    def explaining(self):
        words = self._words
        return (self.token() or " ".join(words[: count + 1]) for count in range(len(words)))

    def token(self):
        time.sleep(0.01)


if __name__ == "__main__":
    from emplan_ros.nodes.behavior import BehaviorNode
    from emplan_ros.nodes.process import run

    loader = SimpleNamespace(load=lambda _: checkpoint())
    sys.modules["emplan_ros.behavior.advisor"] = SimpleNamespace(Advisor=ScriptedAdvisor)
    sys.modules["emplan_ros.behavior.checkpoint"] = SimpleNamespace(BehaviorCheckpoint=loader)
    run(BehaviorNode)
