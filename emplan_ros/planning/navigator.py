"""Where to go and how fast: the route, a command that overrides it, and speed limits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.planning import route_keeping
from emplan_ros.planning.road import Road
from emplan_ros.planning.route import LOOKAHEAD_M, MAX_ROOM_M, Route
from emplan_ros.sensors.transforms import Transforms

FOLLOW_ROUTE = 255  # as in msg/Command.msg


class Guidance(NamedTuple):
    command: Command
    source: str  # of the command: "route", "command topic" or "none"
    speed_limit: float  # m/s
    goal_distance: float  # m
    target_point: Array | None = None  # that the command comes from

    @property
    def warning(self) -> Fault | None:
        return Fault(Code.UNGUIDED, "", "no route and no command, so forward") if self.source == "none" else None


class Bearing(NamedTuple):
    """Where the car is on the route itself, whatever lane a decision has sent it to."""

    command: Command
    offset_m: float  # to the left; 0 without a route
    room_m: float  # to the route's next turn, lane change or end


class Navigator:
    """A reason to stand still holds until something positive replaces it. Silence or an empty message does not.

    A bad message raises nothing: it shows in `faults` until a good one replaces it.
    """

    def __init__(self) -> None:
        self.speed_limit = math.inf  # the lower of this and the last message's holds
        self.needs_guidance = False  # or else the car goes forward until it is given a route or a command
        self.transforms = Transforms()
        self._message_limit = math.inf
        self._override: Command | None = None
        self._route: Route | None = None
        self._points, self._frame, self._topic = np.empty((0, 2)), "", ""
        self._cancelled = False  # whether the last route was empty
        self._commanded_since = False  # whether a new command has come since the last route
        self._faults: dict[str, Fault | None] = {}

    def set_route(self, topic: str, path: Any) -> None:
        """A nav_msgs/Path in any frame that TF joins to the odometry's. An empty one stops the car."""
        points = np.reshape([(each.pose.position.x, each.pose.position.y) for each in path.poses], (-1, 2))
        frames = {each.header.frame_id.lstrip("/") for each in (path, *path.poses)} - {""}
        frame = " and ".join(sorted(frames))
        if self._route and frame == self._frame and np.array_equal(points, self._points):
            return  # Published again: keep the car's place on it.
        self._points, self._frame, self._topic = points, frame, topic
        self._route, self._faults["route"], self._commanded_since = None, None, False
        self._cancelled = not len(points)
        try:
            if len(frames) > 1:
                raise InputError(f"its header and its poses are in {frame}; give them one frame")
            self._route = None if self._cancelled else Route(points)
        except InputError as error:
            self._faults["route"] = Fault(Code.BAD_GUIDANCE, topic, str(error))

    def set_command(self, topic: str, value: int) -> None:
        command = Command(value) if value in list(Command) else None
        self._commanded_since |= command not in (None, self._override)  # a repeat is no news
        self._override, valid = command, command is not None or value == FOLLOW_ROUTE
        text = f"{value} is no command; see msg/Command.msg"
        self._faults["command"] = None if valid else Fault(Code.BAD_GUIDANCE, topic, text)

    def set_speed_limit(self, topic: str, limit: float) -> None:
        self._message_limit = limit if limit >= 0 else 0.0
        text = f"{limit} is no speed; give m/s, or .inf for no limit"
        self._faults["limit"] = None if limit >= 0 else Fault(Code.BAD_GUIDANCE, topic, text)

    def reset(self) -> None:
        """Forget the car's place on the route."""
        if self._route:
            self._route = Route(self._points)

    def faults(self, odometry_frame: str, on_the_car: Callable[[str], bool] = lambda _: False) -> list[Fault]:
        """Why the car must not go on. To drive forward instead of along a route that was given would be wrong.

        `on_the_car` tells whether a frame is fixed to it.
        """
        faults = [fault for fault in self._faults.values() if fault]
        commanded = self._override is not None
        if self._route and self._frame not in ("", odometry_frame):
            if on_the_car(self._frame):
                text = f"it is in {self._frame}, which moves with the car, so its goal never comes; use a fixed frame"
                faults.append(Fault(Code.BAD_GUIDANCE, self._topic, text))
            elif self._route_from(odometry_frame) is None:
                text = (
                    f"the route is in {self._frame} and the odometry in {odometry_frame}, and no transform joins them; "
                    "publish one on /tf, or the route in the odometry's frame"
                )
                faults.append(Fault(Code.BAD_GUIDANCE, self._topic, text))
        if self._cancelled and not (commanded and self._commanded_since):
            faults.append(Fault(Code.NO_ROUTE, self._topic, "the route is empty; send a new one, or a new command"))
        elif self.needs_guidance and not (self._route or commanded):
            faults.append(Fault(Code.NO_ROUTE, "route", "under `control` the car needs one, or a command; send either"))
        return faults

    def guidance(self, ego: EgoState) -> Guidance:
        """Also finds out whether the car is still on the route."""
        command, source, goal_distance, astray, target = Command.FORWARD, "none", math.inf, None, None
        if self._route and (pose := self._pose(ego)) is not None:
            command, source, goal_distance = self._route.command(pose), "route", self._route.remaining(pose)
            astray = self._route.astray(pose)
            target = self._route.target_point(pose) if goal_distance > LOOKAHEAD_M else None
        text = f"{astray}; send a route from where the car is"
        self._faults["place"] = Fault(Code.OFF_ROUTE, self._topic, text) if astray else None
        if self._override is not None:
            command, source, target = self._override, "command topic", None
        return Guidance(command, source, min(self.speed_limit, self._message_limit), goal_distance, target)

    def bearing(self, ego: EgoState) -> Bearing:
        command = self.guidance(ego).command
        if self._route and (pose := self._pose(ego)) is not None:
            return Bearing(command, self._route.offset(pose), self._route.room(pose))
        return Bearing(command, 0.0, MAX_ROOM_M)

    def road(self, ego: EgoState) -> Road | None:
        """The route ahead, if the command comes from one."""
        if self._route and self._override is None and (pose := self._pose(ego)) is not None:
            return Road.along(self._route, pose)
        return None

    def route_ahead(self, ego: EgoState) -> Array | None:
        """The route for `keeping_to`, if the command comes from one."""
        return self.route_at(ego, route_keeping.STATIONS_M) if self._override is None else None

    def route_at(self, ego: EgoState, stations_m: Array) -> Array | None:
        """[N, 2] points of the route in the ego frame, so far beyond the car's place on it."""
        if self._route and (pose := self._pose(ego)) is not None:
            return self._route.ahead(pose, stations_m)
        return None

    def _pose(self, ego: EgoState) -> Array | None:
        """The car's, in the route's frame."""
        route_from_odometry = self._route_from(ego.frame_id)
        return None if route_from_odometry is None else to_world(route_from_odometry, ego.pose)

    def _route_from(self, frame: str) -> Array | None:
        """The planar pose of a frame in the route's."""
        if self._frame in ("", frame):
            return np.zeros(3)
        matrix = self.transforms.lookup(self._frame, frame)
        return None if matrix is None else np.array([*matrix[:2, 3], math.atan2(matrix[1, 0], matrix[0, 0])])
