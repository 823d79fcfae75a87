"""Where to go and how fast: the route, a command that overrides it, and speed limits."""

import math
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.core.observation import Command, EgoState
from emplan_ros.planning.road import STATIONS_M, Road
from emplan_ros.planning.route import MAX_ROOM_M, Route
from emplan_ros.sensors.transforms import Transforms

FOLLOW_ROUTE = 255  # as in msg/Command.msg
OFF_ROUTE_M = 25.0


class Guidance(NamedTuple):
    command: Command
    source: str  # of the command: "route", "command topic" or "none"
    speed_limit: float  # m/s
    goal_distance: float  # m

    @property
    def warning(self) -> Fault | None:
        return Fault(Code.UNGUIDED, "", "no route and no command, so forward") if self.source == "none" else None


class Bearing(NamedTuple):
    """Where the car is on the route itself, whatever lane a decision has sent it to."""

    command: Command
    offset_m: float  # to the left; 0 without a route
    room_m: float  # to the route's next turn, lane change or end


class Navigator:
    """A bad message raises nothing: it shows in `faults` until a good one replaces it."""

    def __init__(self) -> None:
        self.speed_limit = math.inf  # the lower of this and the last message's holds
        self.transforms = Transforms()
        self._message_limit = math.inf
        self._override: Command | None = None
        self._route: Route | None = None
        self._points, self._frame = np.empty((0, 2)), ""
        self._faults: dict[str, Fault | None] = {}
        self._topic = "the route"

    def set_route(self, topic: str, path: Any) -> None:
        """A nav_msgs/Path in any frame that TF joins to the odometry's. An empty one cancels the route."""
        points = np.reshape([(each.pose.position.x, each.pose.position.y) for each in path.poses], (-1, 2))
        frame = path.header.frame_id.lstrip("/")
        if frame == self._frame and np.array_equal(points, self._points):
            return  # Published again: keep the car's place on it.
        self._points, self._frame, self._route, self._faults["route"] = points, frame, None, None
        self._topic = topic
        try:
            self._route = Route(points) if len(points) else None
        except InputError as error:
            self._faults["route"] = Fault(Code.BAD_GUIDANCE, topic, str(error))

    def set_command(self, topic: str, value: int) -> None:
        known = value in list(Command)
        self._override = Command(value) if known else None
        valid = known or value == FOLLOW_ROUTE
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

    def faults(self, odometry_frame: str) -> list[Fault]:
        """Why the car must not go on. To drive forward instead of along a route that was given would be wrong."""
        faults = [fault for fault in self._faults.values() if fault]
        if self._route and self._route_from(odometry_frame) is None:
            text = (
                f"the route is in {self._frame} and the odometry in {odometry_frame}, and no transform joins them; "
                "publish one on /tf, or the route in the odometry's frame"
            )
            faults.append(Fault(Code.BAD_GUIDANCE, self._topic, text))
        return faults

    def guidance(self, ego: EgoState) -> Guidance:
        command, source, goal_distance = Command.FORWARD, "none", math.inf
        if self._route and (pose := self._pose(ego)) is not None:
            command, source, goal_distance = self._route.command(pose), "route", self._route.remaining(pose)
            away = math.sqrt(((self._route.points - pose[:2]) ** 2).sum(1).min()) if self._route.lost else 0
            if away > OFF_ROUTE_M:
                source = f"route, which is {away:.0f} m away"
        if self._override is not None:
            command, source = self._override, "command topic"
        return Guidance(command, source, min(self.speed_limit, self._message_limit), goal_distance)

    def bearing(self, ego: EgoState) -> Bearing:
        command = self.guidance(ego).command
        if self._route and (pose := self._pose(ego)) is not None:
            return Bearing(command, self._route.offset(pose), self._route.room(pose))
        return Bearing(command, 0.0, MAX_ROOM_M)

    def road(self, ego: EgoState) -> Road | None:
        """The route ahead, if the command comes from one."""
        if self._route and self._override is None and (pose := self._pose(ego)) is not None:
            return Road(self._route.ahead(pose, STATIONS_M), self._route.offset(pose), self._route.room(pose))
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
