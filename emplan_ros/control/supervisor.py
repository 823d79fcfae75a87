"""All that the follower node decides, without ROS: whether its inputs can be trusted, and what to command."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from emplan_ros.control.follower import REST_SPEED, Control, Follower, Limits
from emplan_ros.control.interlock import Interlock, Mode
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.geometry import Array
from emplan_ros.core.plan import Plan
from emplan_ros.core.stamps import SECOND
from emplan_ros.core.status import ERROR, OK, WARN, Status
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.message_type import message_type
from emplan_ros.sensors.motion import MotionSample
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.odometry import Odometry
from emplan_ros.sensors.pose import PoseOdometry

MAX_AGE_NS = SECOND // 2  # of the odometry, by the node's own clock
# Told to go this fast for this long, a vehicle has moved this far.
MOVING_SPEED, STALL_S, STALL_M = 0.3, 2.0, 0.05


class Order(NamedTuple):
    control: Control
    speed: float | None  # the vehicle's; None where it is to stop at once


class Supervisor:
    """Every `now_ns` is on the stamps' clock."""

    def __init__(self, calibration: Calibration, limits: Limits | None = None, auto_engage: bool = False) -> None:
        self.interlock, self.odometry = Interlock(auto_engage), Odometry()
        self.mounting = Mounting((), msgspec.structs.replace(calibration, cameras={}))
        self.plan_topic, self.planners = "plan", 1  # how many publish it
        self.dead_switches: list[str] = []  # an override or emergency stop that was named, and that nobody publishes
        self._stall_ns = round((STALL_S + calibration.vehicle.actuator_delay) * SECOND)
        self._last_moved: MotionSample | None = None  # while it is told to go
        self._follower, self._poses = Follower(calibration.vehicle, limits), PoseOdometry(self.mounting)
        self._plan: Plan | None = None
        self._malformed = False

    def on_plan(self, plan: Plan | None) -> None:
        """None stands for a message that is no plan."""
        self._malformed = plan is None or not np.isfinite(plan.poses).all()
        if plan and not self._malformed:
            self._plan = plan
            if plan.ego.frame_id == self.odometry.motion.frame_id or not self.odometry.motion.samples:
                self._follower.accept(plan.stamp_ns, plan.poses, stop=bool(plan.faults))

    def on_odometry(self, message: Any, now_ns: int) -> bool:
        """Take an Odometry, a pose or a TFMessage. Returns whether it told something new."""
        monitor, before = self.odometry.monitor, self.odometry.monitor.stamp_ns
        for each in [message] if message_type(message) == "Odometry" else self._poses.add(message):
            self.mounting.odometry_frame = each.child_frame_id
            if self.odometry.add(monitor.topic, each, now_ns, self.mounting.odometry_from_ego()):
                self._follower.forget()
        return monitor.stamp_ns != before

    def fault(self, now_ns: int) -> Fault | None:
        if self.dead_switches:
            text = "nobody publishes it, so it could not stop the vehicle; start its driver, or correct its name"
            return Fault(Code.WAITING, self.dead_switches[0], text)
        return self._odometry_fault(now_ns) or self._plan_fault()

    def at_rest(self, now_ns: int) -> bool:
        return not self._odometry_fault(now_ns) and abs(self.odometry.motion.samples[-1].velocity) < REST_SPEED

    def order(self, now_ns: int) -> Order:
        """What to command. While disengaged that is a stop, for the caller to send or withhold."""
        fault = self.fault(now_ns)
        self.interlock.watch(fault, self.at_rest(now_ns))
        mode = self.interlock.mode
        if self._odometry_fault(now_ns):
            return Order(self._follower.brake(mode == Mode.EMERGENCY), None)
        car = self.odometry.motion.samples[-1]
        stop = bool(fault) or mode != Mode.ENGAGED
        control = self._follower.command(car.stamp_ns, self._pose(), car.velocity.real, stop)
        if stall := self._stall(car, not stop and control.speed > MOVING_SPEED):
            self.interlock.watch(stall, at_rest=False)
        if mode in (Mode.EMERGENCY, Mode.DISENGAGED):
            return Order(self._follower.brake(mode == Mode.EMERGENCY), None)
        return Order(control._replace(speed=0.0) if stop else control, car.velocity.real)

    def status(self, now_ns: int) -> Status:
        mode, fault = self.interlock.mode, self.fault(now_ns)
        faults = (fault,) if fault else ()
        if mode == Mode.ENGAGED:
            if not fault and self._plan and self._plan.faults:
                return Status(WARN, "engaged, and the planner has stopped", self._plan.faults)
            return Status(ERROR, "braking", faults) if fault else Status(OK, "following the plan")
        if mode == Mode.EMERGENCY:
            return Status(ERROR, "emergency stop, until ~/release_emergency_stop is called", faults)
        return Status(WARN, f"{mode.value} ({self.interlock.cause})", faults)

    def _pose(self) -> Array:
        car = self.odometry.motion.samples[-1]
        return np.array([car.position.real, car.position.imag, car.heading])

    def _stall(self, car: MotionSample, told_to_go: bool) -> Fault | None:
        """Odometry that freezes at walking pace looks like a stop. Only the commands show that it is none."""
        if not (told_to_go and self._last_moved) or abs(car.position - self._last_moved.position) > STALL_M:
            self._last_moved = car if told_to_go else None
        elif car.stamp_ns - self._last_moved.stamp_ns > self._stall_ns:
            text = "it shows no movement though the vehicle is told to go; check the odometry, the brakes and the way"
            return Fault(Code.FROZEN, self.odometry.monitor.topic, text)
        return None

    def _odometry_fault(self, now_ns: int) -> Fault | None:
        monitor = self.odometry.monitor
        if fault := monitor.fault(now_ns) or self.odometry.fault:
            return fault
        if abs(age_ns := now_ns - (monitor.stamp_ns or 0)) <= MAX_AGE_NS:
            return None
        cause = f"its stamps are {abs(age_ns) / SECOND:.2f} s {'old' if age_ns > 0 else 'ahead of the clock'}"
        cure = "check for a backlog, synchronise the clocks, and give use_sim_time in a simulator"
        return Fault(Code.LATE if age_ns > 0 else Code.CLOCK, monitor.topic, f"{cause}; {cure}")

    def _plan_fault(self) -> Fault | None:
        topic, motion = self.plan_topic, self.odometry.motion
        if self.planners > 1:
            return Fault(Code.RIVAL, topic, f"{self.planners} nodes publish it; stop or remap all but one")
        if self._malformed:
            return Fault(Code.UNDECODABLE, topic, "a plan needs nine finite waypoints, 0.5 s apart")
        if self._plan is None:
            return Fault(Code.WAITING, topic, "waiting for a first plan; the planner's diagnostics say why")
        if self._plan.ego.frame_id != motion.frame_id:
            frames = f"the plan is in {self._plan.ego.frame_id or 'no frame'} and the odometry in {motion.frame_id}"
            return Fault(Code.OFF_PLAN, topic, f"{frames}; give both nodes the same odometry")
        if not self._follower.has_plan(motion.samples[-1].stamp_ns):
            return Fault(Code.STALE, topic, "no recent plan; check the planner")
        if self._follower.strays(self._pose()):
            return Fault(Code.OFF_PLAN, topic, "the vehicle is not on the plan; give both nodes the same calibration")
        return None
