"""A scripted network, and `emplan replay` with it."""

import json
from functools import partial

import numpy as np
import pytest

from emplan_ros.core.observation import Command
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.inference import cpu


class Veering:
    """In place of the network, so that errors are known: it keeps the speed, and drifts left at some m/s."""

    def __init__(self):
        self.drifts, self.commands, self.interrupt_at = [0.0], [], None

    def __call__(self, *_):
        return partial(self.infer, self.drifts.pop(0) if len(self.drifts) > 1 else self.drifts[0])

    def infer(self, drift, strip, status):
        if len(self.commands) == self.interrupt_at:
            raise KeyboardInterrupt
        self.commands.append(Command(status[:4].argmax()))
        return np.outer(WAYPOINT_TIMES, [status[4], drift, 0])[None], np.ones((1, 6)), np.zeros(1)


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setattr(cpu, "CpuInference", veering := Veering())
    return veering


@pytest.fixture
def replay(emplan, tmp_path, untrained_weights):
    def run(bag, *options, status=0, weights=untrained_weights):
        assert (
            emplan("replay", bag, "--weights", weights, "-o", tmp_path / "out", "--device", "cpu", *options) == status
        )
        summary = tmp_path / "out" / "summary.json"
        return json.loads(summary.read_text()) if status != 2 and summary.exists() else None

    return run
