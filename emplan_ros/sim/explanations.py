"""Explanations, composed from templates: a cause in the scene, then the action or the refusal."""

from enum import Enum

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.sim.instructions import Intent


class Cause(Enum):
    """Each value opens a sentence."""

    CLEAR_ROAD = "The road ahead is clear"
    ROOM_AHEAD = "There is room ahead"
    GREEN_LIGHT = "The light is green"
    YELLOW_LIGHT = "The light is yellow"
    RED_LIGHT = "The light is red"
    GIVE_WAY = "Other traffic has priority"
    PEDESTRIAN = "Someone is crossing"
    VEHICLE_AHEAD = "There is a vehicle ahead"
    BEND = "The road bends"
    JUNCTION = "We are close to a junction"
    ROUTE_TURNS = "The route turns soon"
    ROUTE_LANE = "The route uses the other lane"
    BLOCKED_LANE = "Roadworks block my lane"
    EMERGENCY = "An ambulance is coming from behind"
    SLOW_VEHICLE = "The vehicle ahead is slow"
    NO_SLOW_VEHICLE = "No slow vehicle is ahead"
    LANE_TAKEN = "The next lane is taken"
    NO_LANE = "There is no lane on that side"
    SPEED_LIMIT = "We are at the speed limit"
    REQUEST = "You asked for it"


_PATHS = ("", "change to the left lane", "change to the right lane", "borrow the left lane", "borrow the right lane")
_SPEEDS = ("keep my speed", "speed up", "slow down", "stop")
_REQUESTS = {
    Intent.KEEP_LANE: "stay in this lane",
    Intent.LEFT: "move left",
    Intent.RIGHT: "move right",
    Intent.OVERTAKE: "overtake",
    Intent.HURRY: "go faster",
    Intent.SLOW: "slow down",
    Intent.STOP: "stop here",
}


def explain(cause: Cause, path: PathState, speed: SpeedState, refused: Intent | None = None) -> str:
    beside_the_point = path == PathState.FOLLOW or (path.borrows and cause == Cause.REQUEST)  # nobody asks to borrow
    action = f"cannot {_REQUESTS[refused]}" if refused else _SPEEDS[speed] if beside_the_point else _PATHS[path]
    return f"{cause.value}, so I {action}."


def cause_in(sentence: str) -> Cause | None:
    return next((cause for cause in Cause if sentence.strip().startswith(cause.value)), None)
