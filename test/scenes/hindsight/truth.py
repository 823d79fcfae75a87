"""Hindsight scenes of simulator bags against the truth. For the documented figures, run
`python -m test.scenes.hindsight.truth SPLIT ROUTES [WEIGHTS]`; the candidates are then that policy's."""

import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from emplan_ros.cli import main
from emplan_ros.core.geometry import to_local
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset import Dataset
from emplan_ros.dataset.sample import cut_or_padded
from emplan_ros.policy.anchors import arcs
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.runs.drive.drivers import expert_driver, follow
from emplan_ros.runs.drive.episode import Episode
from emplan_ros.runs.drive.equipment import recording
from emplan_ros.scoring import Objects, known_scores, score
from emplan_ros.sim.lidar import scenery_boxes
from emplan_ros.sim.recording.drivers import measured_motion
from emplan_ros.sim.recording.hindsight import Hindsight
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import sim_rig
from emplan_ros.sim.routes import courses

VEHICLE = Vehicle()


def record(course, bag):
    """The true states of the expert's drive, of which the bag holds only the sensors, and the odometry's poses."""
    states, poses = [], []

    def note():
        write()
        states.append(episode.world.state)
        poses.append(episode.world.odometry.pose)

    with Episode(course, sim_rig().cameras) as episode, recording(episode, bag, self_driven=False) as write:
        follow(episode, expert_driver(episode), note)
    return states, poses


def true_scenes(course, states, steps):
    """The simulator's own scenes, with the houses, trees and posts too."""
    truth, (poses, sizes) = Hindsight(course, states, VEHICLE), scenery_boxes(course.town)
    for step in steps:
        state = states[step]
        actors, near = truth.future(step, state), np.hypot(*(poses[:, :2] - state.pose[:2]).T) < 80
        standing, count = np.tile(to_local(state.pose, poses[near]), (51, 1, 1)), near.sum()
        objects = Objects(
            np.hstack([actors.poses, standing]),
            np.vstack([actors.sizes, sizes[near]]),
            np.append(actors.dynamic, np.zeros(count)),
            np.append(actors.stopped, np.ones(count)),
        )
        yield truth.situation(state, measured_motion(states[: step + 1], VEHICLE)).scene(objects)


def tally(seen_scenes, scenes, candidates):
    """Counts by (measure, outcome)."""
    seen, true = score(seen_scenes, candidates), score(scenes, candidates)
    known, on_road = known_scores(seen_scenes, seen), true.dac == 1
    measures = {"judged: collision": known.nc, "judged: road": known.dac, "judged: PDMS": known.pdms}
    measures["judged: collision, on the road"] = known.nc[on_road]
    for name, fails, truly, among in (
        ("collision", seen.nc < 1, true.nc < 1, known.nc),
        ("collision, on the road", seen.nc < 1, true.nc < 1, known.nc & on_road),
        ("TTC", seen.ttc < 1, true.ttc < 1, known.ttc),
        ("road", seen.dac < 1, true.dac < 1, known.dac),
    ):
        measures[f"{name}: true faults found"] = fails[among & truly]
        measures[f"{name}: true passes passed"] = ~fails[among & ~truly]
    return Counter({(name, ok): int((values == ok).sum()) for name, values in measures.items() for ok in (True, False)})


def shares(counts):
    totals = {name: counts[name, True] + counts[name, False] for name, _ in counts}
    return {name: (counts[name, True] / total, total) for name, total in totals.items() if total}


def compare(course, folder, policy=None):
    """Record a bag, prepare it as a user would, and tally each sample that has a scene."""
    states, poses = record(course, folder / "bag")
    with suppress(SystemExit):
        main(["prepare", "bag", str(folder / "bag"), "-o", str(folder / "dataset"), "--rate", "1"])
    samples = [sample for sample in Dataset(folder / "dataset") if sample.scene]
    steps = [10 * int(sample.token.rpartition("-")[2]) for sample in samples]
    samples, steps = zip(
        *(pair for pair in zip(samples, steps, strict=True) if pair[1] + 51 <= len(states)), strict=True
    )
    for sample, step in zip(samples, steps, strict=True):
        assert np.allclose(sample.expert[-1], to_local(poses[step], poses[step + 40]), atol=0.01)
    candidates = arcs(128).expand(len(samples), -1, -1, -1)
    if policy:
        renderer = Renderer(course.town, sim_rig().cameras)
        strips = np.array([np.hstack(renderer.render(states[step], course.seed)) for step in steps])
        strips = cut_or_padded(strips, policy.config.input_channels)
        status = cut_or_padded(np.array([each.status for each in samples]), policy.config.status_size)
        with torch.no_grad():
            candidates = policy(torch.tensor(strips), torch.tensor(status)).poses
    return tally([sample.scene for sample in samples], list(true_scenes(course, states, steps)), candidates)


if __name__ == "__main__":
    split, routes, *weights = sys.argv[1:]
    proposing, counts = Checkpoint.load(weights[0]).policy.eval() if weights else None, Counter()
    for each in courses(split, 0, int(routes)):
        with tempfile.TemporaryDirectory() as scratch:
            counts.update(compare(each, Path(scratch), proposing))
    for measure, (share, total) in shares(counts).items():
        print(f"{measure}: {share:.1%} of {total}")
