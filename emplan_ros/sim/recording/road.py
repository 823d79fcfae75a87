"""Samples for a policy behind a segmenter: pairs of class pictures, and a cruising speed."""

from dataclasses import replace

import numpy as np

from emplan_ros.core.classes import CELLS, PATCH
from emplan_ros.core.geometry import Array, to_local
from emplan_ros.core.pace import MAX_CRUISE_SPEED
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.planning.planner import Planner
from emplan_ros.policy.config import PRESETS
from emplan_ros.sensors.table import strip_rays
from emplan_ros.sim.course import Course
from emplan_ros.sim.recording.drivers import POLICY_PLANS_EVERY, Drive, expert_drive, policy_drive
from emplan_ros.sim.recording.hazards import add_row
from emplan_ros.sim.recording.hindsight import Hindsight
from emplan_ros.sim.recording.recorder import Labelled, Recorder, pair
from emplan_ros.sim.recording.staging import FIRST_ID
from emplan_ros.sim.render.misreading import misread
from emplan_ros.sim.render.mounts import any_mount
from emplan_ros.sim.render.renderer import Renderer
from emplan_ros.sim.rig import road_rig
from emplan_ros.sim.state import Kind, Light, State

_ONE_PICTURE, _ANY_CRUISE_SPEED, _ALIGNED_COMMAND, _NARROW = 0.25, 0.25, 0.7, 0.6  # shares of the samples
_SLOWEST_CRUISE, _QUEUEING_SPEED = 2.0, 3.0  # m/s
_CAMERA_AHEAD_M = 0.35  # the spread of the cameras' place along the car


class RoadRecorder(Recorder):
    """Where a policy drove, the moments that it saw keep what its own segmenter made of them."""

    # Radians. With a car that nearly always points along the road, a policy would trust that over blurred pictures.
    _askew = 0.2

    def __init__(self, course: Course, vehicle: Vehicle = Vehicle()) -> None:
        super().__init__(course, vehicle, road_rig())
        self._rig = road_rig(CELLS / PATCH)
        self._classes = Renderer(course.town, self._rig.cameras)
        self._rays = strip_rays(self._rig, PRESETS["road"].input_size)[0]
        self._haste = self._random.uniform(0.9, 1.35)
        self._segmented: dict[tuple[float, float], Array] = {}  # by time and place

    def _strip(self, labelled: Labelled, varied: bool) -> Array:
        state, random = labelled.state, self._random
        one_picture = labelled.one_picture if varied else random.random() < _ONE_PICTURE
        if (seen := self._segmented.get((state.time, state.ego.x))) is not None:
            return pair([seen[..., :3]]) if one_picture else seen
        mount = any_mount(self._rays, random)
        ahead = random.normal(0, _CAMERA_AHEAD_M) * np.array([np.cos(state.ego.heading), np.sin(state.ego.heading), 0])
        pictures = [
            np.hstack(
                self._classes.paint_classes(mount.stretched(self._classes.faces(each, each.pose)), each.pose + ahead)
            )
            for each in self._moments_seen(labelled, one_picture)
        ]
        return pair(misread(pictures, mount, self._rig.cameras[0].fy, random))

    def _label(self, step: int, state: State, hindsight: Hindsight) -> Labelled:
        """One picture does not show whether a queue moves. When in doubt it stands."""
        one_picture, actors = self._random.random() < _ONE_PICTURE, state.actors
        if one_picture and state.ego.speed < _QUEUEING_SPEED:
            x, y = to_local(state.pose, actors.poses[:, :2]).T
            leads = (actors.kinds != Kind.PEDESTRIAN) & (x > 0) & (np.abs(y) < 2)
            # Under a new id, a vehicle no longer has the future that was recorded.
            actors = replace(actors, ids=actors.ids + 2 * FIRST_ID * leads, speeds=actors.speeds * ~leads)
        return replace(super()._label(step, replace(state, actors=actors), hindsight), one_picture=one_picture)

    def _cruise_speed(self, state: State, varied: bool) -> float:
        usual = max(self._course.stretch(state.place).exit.speed_limit, 8) * self._haste
        if varied and self._random.random() < _ANY_CRUISE_SPEED:
            return self._random.uniform(_SLOWEST_CRUISE, MAX_CRUISE_SPEED)
        return min(usual * (self._random.uniform(0.7, 1.3) if varied else 1), MAX_CRUISE_SPEED)

    def _as_seen(self, state: State) -> State:
        """A class picture shows no lights."""
        return replace(state, lights=np.minimum(state.lights, Light.GREEN))

    def _with_hazards(self, state: State) -> State:
        narrow = self._random.random() < _NARROW
        return super()._with_hazards(add_row(state, self._course, self._random) if narrow else state)

    def _localised(self, state: State) -> Array:
        """Mostly as if the car pointed along the road, or the command would give away how far it does not."""
        if self._random.random() >= _ALIGNED_COMMAND:
            return state.pose
        leg = self._course.leg(state.place)
        return np.array([*state.pose[:2], np.interp(leg.locate(state)[0], leg.arcs, leg.headings)])

    def _drive(self, planner: Planner | None) -> Drive:
        def teach(state: State) -> Array:
            return self._expert.plan(
                self._as_seen(state) if planner else state, self._cruise_speed(state, varied=False)
            )

        if not planner:
            return expert_drive(self._course, self._vehicle, teach)

        def see(state: State) -> Array:
            planner.cruise_speed = self._cruise_speed(state, varied=False)
            return self.see(state)

        drive = policy_drive(self._course, self._vehicle, planner, see, teach)
        for step, now in drive.classes.items():
            earlier = drive.classes.get(step - 2 * POLICY_PLANS_EVERY, np.zeros_like(now))
            self._segmented[drive.states[step].time, drive.states[step].ego.x] = np.dstack([now, earlier])
        return drive
