"""The few classes of the devkit that submissions and agents name, for where it is not installed."""

import sys
from dataclasses import dataclass, make_dataclass
from types import ModuleType


@dataclass
class TrajectorySampling:
    num_poses: int = 8
    time_horizon: float = 4.0
    interval_length: float = 0.5


@dataclass
class Trajectory:
    poses: object
    trajectory_sampling: TrajectorySampling


class AgentV1:
    def __init__(self, requires_scene=False):
        self.requires_scene = requires_scene


class AgentV2:
    def __init__(self, trajectory_sampling, requires_scene=False):
        self.requires_scene = requires_scene


SensorConfig = make_dataclass("SensorConfig", ["cam_f0", "cam_l0", "cam_l1", "cam_r0", "cam_b0", "lidar_pc"])
Trajectory.__module__ = "navsim.common.dataclasses"
TrajectorySampling.__module__ = "nuplan.planning.simulation.trajectory.trajectory_sampling"


def install(monkeypatch, agent=AgentV1):
    modules = {
        Trajectory.__module__: {"Trajectory": Trajectory, "SensorConfig": SensorConfig, "AgentInput": object},
        TrajectorySampling.__module__: {"TrajectorySampling": TrajectorySampling},
        "navsim.agents.abstract_agent": {"AbstractAgent": agent},
        "navsim": {},
        "nuplan": {},
    }
    for name, members in modules.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        vars(sys.modules[name]).update(members)
