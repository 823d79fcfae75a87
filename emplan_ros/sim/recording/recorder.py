"""The samples of one drive. Each label is the expert's plan from the very state that the strip shows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely

from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import EgoState, status_vector
from emplan_ros.core.plan import WAYPOINT_TIMES
from emplan_ros.core.rig import Rig
from emplan_ros.core.vehicle import MAX_SIZE_M, Vehicle
from emplan_ros.dataset.sample import Sample, Split, cut_or_padded
from emplan_ros.planning.history import EARLIER_S, OLDEST_S, YOUNGEST_S
from emplan_ros.planning.planner import Planner
from emplan_ros.planning.route import Route
from emplan_ros.scenes.bev import paint_bev
from emplan_ros.scenes.pdm_closed import build_scenes
from emplan_ros.scenes.roads import open_rings
from emplan_ros.scenes.traffic import footprints
from emplan_ros.scoring import Area, Polygons, Scene, score
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.course import Course
from emplan_ros.sim.expert import Expert
from emplan_ros.sim.recording.drivers import POLICY_PLANS_EVERY, Drive, expert_drive, measured_motion, policy_drive
from emplan_ros.sim.recording.hazards import add_hazard
from emplan_ros.sim.recording.hindsight import Hindsight
from emplan_ros.sim.recording.staging import before
from emplan_ros.sim.recording.variations import at_the_line, displace, interest, misleading_motion, misplaced
from emplan_ros.sim.render.look import look
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import sim_rig
from emplan_ros.sim.state import State

_BATCH = 100  # scenes that are scored together
_DISPLACED = {"expert": 0.9, "policy": 0.3}  # shares of the samples, by who drove
_ONE_PICTURE = 0.12  # of the samples
_AT_THE_LINE = 0.2  # of those near a junction
_HARD_BRAKING = 2.4  # m/s²
_RECOVERY_MARGIN_M = 0.3


@dataclass(frozen=True)
class Labelled:
    state: State
    motion: EgoState
    plan: Array
    scene: Scene
    cruise_speed: float | None
    reference: Array | None = None
    one_picture: bool = False  # for a policy that usually has two


class Recorder:
    """For a policy that sees colours."""

    _askew = 0.0

    def __init__(self, course: Course, vehicle: Vehicle = Vehicle(), rig: Rig | None = None) -> None:
        self._course, self._vehicle, self._expert = course, vehicle, Expert(course, vehicle)
        self._random = np.random.default_rng([course.seed, 3])
        self._renderer = Renderer(course.town, (rig or sim_rig()).cameras)

    def see(self, state: State) -> Array:
        """The simulated cameras, side by side, are the strip."""
        return np.hstack(self._renderer.render(state, self._course.seed))

    def _strip(self, labelled: Labelled, varied: bool) -> Array:
        """Without the cameras' grain, which a policy does not notice, and which would triple the dataset."""
        renderer, colours = self._renderer, look(int(self._random.integers(10**9)) if varied else self._course.seed)
        moments = self._moments_seen(labelled, one_picture=varied and self._random.random() < _ONE_PICTURE)
        images = [renderer.paint(renderer.faces(each, each.pose), each.pose, colours) for each in moments]
        return pair([np.hstack(each) for each in images])

    def _moments_seen(self, labelled: Labelled, one_picture: bool) -> list[State]:
        """The present and an earlier one. The car has turned as its status says, which tells little of the way on."""
        state, random = labelled.state, self._random
        if one_picture:
            return [state]
        curvature = labelled.motion.acceleration[1] / max(state.ego.speed, 0.5) ** 2
        turning = replace(state, ego=state.ego._replace(steering=math.atan(self._vehicle.wheelbase * curvature)))
        return [state, before(turning, random.triangular(YOUNGEST_S, EARLIER_S, OLDEST_S), self._vehicle, random)]

    def _cruise_speed(self, state: State, varied: bool) -> float | None:
        return None

    def _as_seen(self, state: State) -> State:
        """Less what the policy cannot know."""
        return state

    def _with_hazards(self, state: State) -> State:
        return add_hazard(state, self._course, self._vehicle, self._random)

    def _localised(self, state: State) -> Array:
        """The pose from which a training sample's command is worked out."""
        return state.pose

    def _drive(self, planner: Planner | None) -> Drive:
        if planner:
            return policy_drive(self._course, self._vehicle, planner, self.see, self._expert.plan)
        return expert_drive(self._course, self._vehicle)

    def held_out(self, split: Split, count: int) -> Iterator[Sample]:
        """Evenly spaced moments of the expert's undisturbed drive. Progress is relative to PDM-Closed's."""
        drive = self._drive(None)
        hindsight = Hindsight(self._course, drive.states, self._vehicle)
        steps = ((np.arange(count) + 0.5) * drive.usable / count).astype(int).tolist()
        states = [self._as_seen(drive.states[step]) for step in steps]
        motions = [measured_motion(drive.states[: step + 1], self._vehicle) for step in steps]
        situations = [hindsight.situation(*each) for each in zip(states, motions, strict=True)]
        futures = [hindsight.future(step, state) for step, state in zip(steps, states, strict=True)]
        scenes, references = build_scenes(situations, futures, self._vehicle)
        references = references[:, np.round(WAYPOINT_TIMES / DT).astype(int)]
        labelled = []
        for state, motion, scene, reference in zip(states, motions, scenes, references, strict=True):
            cruise_speed, scene = self._cruise_speed(state, varied=False), hindsight.with_lights(scene, state)
            labelled.append(
                Labelled(state, motion, self._expert.plan(state, cruise_speed), scene, cruise_speed, reference)
            )
        return self._samples(labelled, hindsight, split)

    def training(self, count: int, planner: Planner | None = None) -> Iterator[Sample]:
        """Chosen and varied moments, each in a look of its own. Progress is relative to the expert's."""
        drive = self._drive(planner)
        hindsight = Hindsight(self._course, drive.states, self._vehicle)
        moments = self._moments(drive, _DISPLACED["policy" if planner else "expert"])
        labelled: list[Labelled] = []
        while missing := min(count - len(labelled), _BATCH):
            labelled += self._worth_learning([self._label(*moment, hindsight) for moment in islice(moments, missing)])
        labelled.sort(key=lambda each: each.state.place)  # the renderer is faster near where it last was
        return self._samples(labelled, hindsight, "train")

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
            if self._random.random() < _AT_THE_LINE and (
                waiting := at_the_line(states[step], self._course, self._random)
            ):
                yield step, waiting
            elif self._random.random() < displaced:
                usual_speed = self._cruise_speed(states[step], varied=False)
                moved = displace(states[step], self._course, self._vehicle, self._random, usual_speed, self._askew)
                yield step, self._with_hazards(moved)
            else:
                yield step, states[step]

    def _label(self, step: int, state: State, hindsight: Hindsight) -> Labelled:
        state, cruise_speed = self._as_seen(state), self._cruise_speed(state, varied=True)
        motion = misleading_motion(state, self._vehicle, self._random)
        scene = hindsight.situation(state, motion).scene(hindsight.future(step, state, followers=False))
        scene = hindsight.with_lights(replace(scene, steering=state.ego.steering), state)
        return Labelled(state, motion, self._expert.plan(state, cruise_speed), scene, cruise_speed)

    def _worth_learning(self, labelled: Sequence[Labelled]) -> Iterator[Labelled]:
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

    def _samples(self, labelled: Sequence[Labelled], hindsight: Hindsight, split: Split) -> Iterator[Sample]:
        route, log = Route(self._course.line), f"{self._course.town.name}/{self._course.name}"
        for number, each in enumerate(labelled):
            state = each.state
            route.locate(state.pose)  # samples can lie further apart than one look along the route reaches
            command = route.command(self._localised(state) if split == "train" else state.pose)
            status = status_vector(command, each.motion.velocity, each.motion.acceleration)
            if each.cruise_speed is None:
                target_point = route.target_point(state.pose)
                status = np.append(status, misplaced(target_point, self._random) if split == "train" else target_point)
            else:
                status = np.append(status, each.cruise_speed)
            bev = paint_bev(hindsight.roads, state.actors.boxes, state.pose)
            token = f"{self._course.name}-{number:03d}"
            yield Sample(
                token,
                log,
                split,
                self._strip(each, varied=split == "train"),
                status,
                each.plan,
                bev,
                each.scene,
                each.reference,
            )


def pair(pictures: list[Array]) -> Array:
    """The present picture and the earlier one, which is black if there is none."""
    return cut_or_padded(np.dstack(pictures), 6)


def _is_clear(state: State, vehicle: Vehicle) -> bool:
    """Whether the car, and the least room that it needs to stop, touch nobody."""
    return not len(
        state.contacts(replace(vehicle, front=min(vehicle.front + 0.5 + state.ego.speed**2 / 20, MAX_SIZE_M)))
    )


def _with_way_back(scene: Scene, driven: Array, vehicle: Vehicle) -> Scene:
    """From a start over the kerb every plan fails, which teaches nothing. So the expert's way back counts as road."""
    swept = shapely.union_all(footprints(driven[::2], vehicle)).buffer(_RECOVERY_MARGIN_M, join_style="mitre")
    added = [(Area.DRIVABLE, open_rings(part)) for part in shapely.get_parts(swept.simplify(0.1))]
    return replace(scene, polygons=Polygons.from_rings([*scene.polygons.rings(), *added]))
