"""The obstacle check in closed loop. For the documented figures, run

python -m test.planning.blind SPLIT ROUTES [blind|sighted] [off|on]

Blind weights are `sim` behind cameras that show the road and its lights, but no vehicle and no person.
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from emplan_ros.planning.planner import Planner
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.runs.drive.drivers import follow, mounted, policy_driver
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.sim.routes import courses


class BlindEpisode(Episode):
    def images(self):
        state = self.world.state
        self.world.state = replace(state, actors=state.actors[np.zeros(0, int)])
        images = super().images()
        self.world.state = state
        return images


def drive(course, planner, blind, lidar):
    """The outcome, and the collisions. As in NAVSIM, the moving car is at fault if it hits something with its front,
    or something that stands."""
    touched, counts = set(), Counter()
    with (BlindEpisode if blind else Episode)(course, mounted(planner.checkpoint.rig), blocked_s=90) as episode:
        bumper = replace(episode.vehicle, rear=0.5, front=0.01)

        def watch():
            state = episode.world.state
            for index in episode.world.contacts():
                if (name := state.actors.ids[index]) not in touched:
                    touched.add(name)
                    x, y = state.pose[:2] + episode.vehicle.front * np.array(
                        [np.cos(state.pose[2]), np.sin(state.pose[2])]
                    )
                    head_on = index in replace(state, ego=state.ego._replace(x=x, y=y)).contacts(bumper)
                    at_fault = state.ego.speed > 0.05 and (head_on or state.actors.speeds[index] < 0.05)
                    counts["at fault" if at_fault else "not at fault"] += 1

        planner.reset()
        follow(episode, policy_driver(episode, planner, lidar=lidar), watch)
        outcome = episode.outcome()
    counts["at fault"] += sum(each.kind == "hit a static object" for each in outcome.score.infractions)
    return outcome, counts


if __name__ == "__main__":
    cv2.setNumThreads(1)
    split, routes, *chosen = sys.argv[1:]
    sim = Planner(Checkpoint.load("sim"), "cpu", threads=1)
    for sight, check in product(chosen[:1] or ("blind", "sighted"), chosen[1:] or ("off", "on")):
        total, scores = Counter(), []
        for each in courses(split, 0, int(routes)):
            outcome, counts = drive(each, sim, sight == "blind", check == "on")
            total.update(counts)
            scores.append(outcome.score.driving_score)
            kinds = [infraction.kind for infraction in outcome.score.infractions]
            print(
                f"  {each.name}: {scores[-1]:.0f} in {outcome.score.time_s:.0f} s",
                dict(counts),
                outcome.stops,
                kinds,
                flush=True,
            )
        print(f"{sight}, check {check}: driving score {np.mean(scores):.1f}, collisions {dict(total)}", flush=True)
