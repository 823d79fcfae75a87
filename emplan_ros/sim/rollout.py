"""Driving a course with any source of plans, through the follower."""

from collections.abc import Callable, Iterator

import numpy as np

from emplan_ros.control.follower import Follower
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.state import State
from emplan_ros.sim.world import World


def roll_out(world: World, plan: Callable[[State], Array], every: int) -> Iterator[State]:
    """The world's states without end, with a new [8, 3] plan in the ego frame `every` so many steps."""
    follower, state = Follower(world.vehicle), world.state
    while True:
        yield state
        stamp_ns = round(state.time * 1e9)
        if round(state.time / DT) % every == 0:
            follower.accept(stamp_ns, to_world(state.pose, np.vstack([np.zeros(3), plan(state)])))
        control = follower.command(stamp_ns, state.pose, state.ego.speed)
        state = world.step(control.acceleration, (control.steering_angle - state.ego.steering) / DT)
