"""The samples of one drive. Each label is the expert's plan from the very state that the strip shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely

from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import EgoState, status_vector
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.dataset.sample import Sample, Split
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import Route
from emplan_ros.policy.config import PRESETS
from emplan_ros.scenes.bev import paint_bev
from emplan_ros.scenes.pdm_closed import build_scenes
from emplan_ros.scenes.roads import open_rings
from emplan_ros.scenes.traffic import footprints
from emplan_ros.scoring import Area, Polygons, Scene, score
from emplan_ros.scoring.scene import DT
from emplan_ros.sensors.strip import StripBuilder
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.recording.drivers import POLICY_PLANS_EVERY, Drive, expert_drive, measured_motion, policy_drive
from emplan_ros.sim.recording.hindsight import Hindsight
from emplan_ros.sim.recording.variations import displace, interest, misleading_motion
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import sim_rig
from emplan_ros.sim.state import State

STRIP_SIZE = PRESETS["small"].strip_size
_BATCH = 100  # scenes that are scored together
_DISPLACED = {"expert": 0.9, "policy": 0.3}  # shares of the samples, by who drove
_HARD_BRAKING = 2.4  # m/s²
_RECOVERY_MARGIN_M = 0.3


@dataclass(frozen=True)
class _Labelled:
    state: State
    motion: EgoState
    plan: Array
    scene: Scene
    reference: Array | None = None


class Recorder:
    def __init__(self, course: Course, vehicle: Vehicle = Vehicle()) -> None:
        self._course, self._vehicle, self._expert = course, vehicle, Expert(course, vehicle)
        self._random = np.random.default_rng([course.seed, 3])
        rig = sim_rig()
        self._renderer, self._strip = Renderer(course.town, rig.cameras), StripBuilder(rig, STRIP_SIZE, rig.cameras)

    def see(self, state: State, look_seed: int | None = None) -> Array:
        images = self._renderer.render(state, self._course.seed if look_seed is None else look_seed)
        return np.asarray(self._strip(images))

    def held_out(self, split: Split, count: int) -> Iterator[Sample]:
        """Evenly spaced moments of the expert's undisturbed drive. Progress is relative to PDM-Closed's."""
        drive = expert_drive(self._course, self._vehicle)
        hindsight = Hindsight(self._course, drive.states, self._vehicle)
        steps = ((np.arange(count) + 0.5) * drive.usable / count).astype(int).tolist()
        states = [drive.states[step] for step in steps]
        motions = [measured_motion(drive.states[: step + 1], self._vehicle) for step in steps]
        situations = [hindsight.situation(*pair) for pair in zip(states, motions, strict=True)]
        futures = [hindsight.future(step, state.pose) for step, state in zip(steps, states, strict=True)]
        scenes, references = build_scenes(situations, futures, self._vehicle)
        references = references[:, np.round(WAYPOINT_TIMES / DT).astype(int)]
        labelled = [
            _Labelled(state, motion, self._expert.plan(state), hindsight.with_lights(scene, state), reference)
            for state, motion, scene, reference in zip(states, motions, scenes, references, strict=True)
        ]
        return self._samples(labelled, hindsight, split, [self._course.seed] * count)

    def training(self, count: int, planner: Planner | None = None) -> Iterator[Sample]:
        """Chosen and varied moments, each in a look of its own. Progress is relative to the expert's."""
        if planner:
            drive = policy_drive(self._course, self._vehicle, planner, self.see)
        else:
            drive = expert_drive(self._course, self._vehicle)
        hindsight = Hindsight(self._course, drive.states, self._vehicle)
        moments = self._moments(drive, _DISPLACED["policy" if planner else "expert"])
        labelled: list[_Labelled] = []
        while missing := min(count - len(labelled), _BATCH):
            labelled += self._worth_learning([self._label(*moment, hindsight) for moment in islice(moments, missing)])
        labelled.sort(key=lambda each: each.state.place)  # the renderer is faster near where it last was
        return self._samples(labelled, hindsight, "train", self._random.integers(10**9, size=count).tolist())

    def _moments(self, drive: Drive, displaced: float) -> Iterator[tuple[int, State]]:
        """Steps, each with its state or a variation of it, without end."""
        steps, states = range(0, drive.usable, POLICY_PLANS_EVERY), drive.states
        weights = [interest(states[step], states[step + 10], self._course) for step in steps]
        shares = np.cumsum(
            [weight * (0.5 + min(drive.errors.get(at, 0), 3)) for at, weight in zip(steps, weights, strict=True)]
        )
        draw = self._random.random()
        while True:
            draw = (draw + 0.5 * (5**0.5 - 1)) % 1  # the golden ratio spreads the draws evenly
            step = steps[int(np.searchsorted(shares, draw * shares[-1]))]
            if self._random.random() < displaced:
                yield step, displace(states[step], self._course, self._vehicle, self._random)
            else:
                yield step, states[step]

    def _label(self, step: int, state: State, hindsight: Hindsight) -> _Labelled:
        motion = misleading_motion(state, self._vehicle, self._random)
        scene = hindsight.situation(state, motion).scene(hindsight.future(step, state.pose, followers=False))
        scene = hindsight.with_lights(replace(scene, steering=state.ego.steering), state)
        return _Labelled(state, motion, self._expert.plan(state), scene)

    def _worth_learning(self, labelled: Sequence[_Labelled]) -> Iterator[_Labelled]:
        """Leave out starts inside another car, and those where the label crashes or runs a light without braking."""
        scores = score(
            [each.scene for each in labelled], np.stack([each.plan for each in labelled])[:, None], self._vehicle
        )
        for index, each in enumerate(labelled):
            result, speed = scores[index, 0], each.state.ego.speed
            brakes = speed > 1 and np.hypot(*each.plan[1, :2]) < speed - _HARD_BRAKING / 2
            if (brakes or (result.nc == 1 and result.red_light == 1)) and _is_clear(each.state, self._vehicle):
                scene = replace(each.scene, reference_progress=float(result.progress))
                if result.dac < 1:
                    scene = _with_way_back(scene, result.states[:, :3].numpy(), self._vehicle)
                yield replace(each, scene=scene)

    def _samples(
        self, labelled: Sequence[_Labelled], hindsight: Hindsight, split: Split, looks: Sequence[int]
    ) -> Iterator[Sample]:
        route, log = Route(self._course.line), f"{self._course.town.name}/{self._course.name}"
        for number, (each, look) in enumerate(zip(labelled, looks, strict=True)):
            state = each.state
            route.locate(state.pose)  # samples can lie further apart than one look along the route reaches
            status = status_vector(route.command(state.pose), each.motion.velocity, each.motion.acceleration)
            bev = paint_bev(hindsight.roads, state.actors.boxes, state.pose)
            token = f"{self._course.name}-{number:03d}"
            yield Sample(token, log, split, self.see(state, look), status, each.plan, bev, each.scene, each.reference)


def _is_clear(state: State, vehicle: Vehicle) -> bool:
    """Whether the car, and the least room that it needs to stop, touch nobody."""
    return not len(state.contacts(replace(vehicle, front=vehicle.front + 0.5 + state.ego.speed**2 / 20)))


def _with_way_back(scene: Scene, driven: Array, vehicle: Vehicle) -> Scene:
    """From a start over the kerb every plan fails, which teaches nothing. So the expert's way back counts as road."""
    swept = shapely.union_all(footprints(driven[::2], vehicle)).buffer(_RECOVERY_MARGIN_M, join_style="mitre")
    added = [(Area.DRIVABLE, open_rings(part)) for part in shapely.get_parts(swept.simplify(0.1))]
    return replace(scene, polygons=Polygons.from_rings([*scene.polygons.rings(), *added]))
