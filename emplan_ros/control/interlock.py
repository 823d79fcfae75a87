"""Who drives: the follower, a person, or nobody."""

from enum import Enum

from emplan_ros.core.faults import Fault


class Mode(Enum):
    DISENGAGED = "disengaged"  # no commands go out, so a person or another program can drive
    ENGAGED = "engaged"
    STOPPING = "stopping"  # it brakes to a standstill, and is then disengaged
    EMERGENCY = "emergency stop"  # it brakes fully until that is released


class Interlock:
    """Only `engage` lets the vehicle move, and whatever ends that needs another `engage`.

    With `auto_engage`, for simulators, it starts engaged, and a fault brakes only while it lasts.
    Methods that can be refused return why, or None.
    """

    def __init__(self, auto_engage: bool = False) -> None:
        self.mode = Mode.ENGAGED if auto_engage else Mode.DISENGAGED
        self.cause = "waiting for ~/engage"  # of the last end of ENGAGED
        self._auto, self._overridden, self._pressed = auto_engage, False, False

    def engage(self, fault: Fault | None) -> str | None:
        if self.mode == Mode.EMERGENCY:
            return "the emergency stop is latched; call ~/release_emergency_stop first"
        if self._overridden:
            return "~/input/override is true"
        if fault:
            return str(fault)
        self.mode = Mode.ENGAGED
        return None

    def disengage(self, cause: str = "~/disengage was called") -> None:
        if self.mode == Mode.ENGAGED:
            self.mode, self.cause = Mode.STOPPING, cause

    def watch(self, fault: Fault | None, at_rest: bool) -> None:
        """Call before each command."""
        if self.mode == Mode.STOPPING and at_rest:
            self.mode = Mode.DISENGAGED
        elif fault and not self._auto:
            self.disengage(str(fault))

    def override(self, active: bool) -> None:
        """A person has taken the controls, so nothing brakes against them."""
        self._overridden = active
        if active and self.mode in (Mode.ENGAGED, Mode.STOPPING):
            self.mode, self.cause = Mode.DISENGAGED, "overridden"

    def emergency_stop(self) -> None:
        self.mode = Mode.EMERGENCY

    def button(self, pressed: bool) -> None:
        """Letting go releases nothing."""
        self._pressed = pressed
        if pressed:
            self.emergency_stop()

    def release(self, at_rest: bool) -> str | None:
        if self.mode != Mode.EMERGENCY:
            return None
        if self._pressed:
            return "~/input/emergency_stop is still true"
        if not at_rest:
            return "the odometry does not show the vehicle at rest"
        self.mode, self.cause = Mode.DISENGAGED, "the emergency stop was released"
        return None
