"""Why nothing is being planned: each input's timing and calibration, what the model sees, and what to change."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, FaultCounts, FaultError
from emplan_ros.core.files import atomic_path, write_summary
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command
from emplan_ros.core.progress import progress
from emplan_ros.core.rig import Rig
from emplan_ros.core.stamps import SECOND, stamp_ns
from emplan_ros.lidar.input import LidarInput
from emplan_ros.logs.bags.inputs import Inputs, find_lidar
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.planning.inputs import Handler, PlanningInputs
from emplan_ros.planning.safety.guard import too_fast
from emplan_ros.planning.safety.preconditions import narrowed_view
from emplan_ros.policy.fitness import Fitness
from emplan_ros.reports.overlay import PLANNED, draw_paths, tint
from emplan_ros.runs.doctor_lidar import LidarExamination
from emplan_ros.sensors.calibration import Calibration
from emplan_ros.sensors.message_type import message_type
from emplan_ros.sensors.observer import FrameSet, Observer

RECEIVE_BUFFER = Path("/proc/sys/net/core/rmem_max")
LARGE_BYTES = 256_000  # half of Fast DDS's default shared memory
LOSS_TOLERATED = 0.02
CLASSES_VIEW, CLASSES_HEIGHTS_M = 0.25, (1.2, 2.5)  # weights that read classes learnt on many rigs
STRAIGHT_AHEAD = np.array([[0.0, 0, 0], [40, 0, 0]])


@dataclass
class TopicStats:
    """One topic's messages."""

    stamps_ns: list[int] = field(default_factory=list)
    delays_ns: list[int] = field(default_factory=list)
    bytes: int = 0

    def figures(self) -> dict[str, Any]:
        gaps = np.diff(np.sort(self.stamps_ns))  # video with B-frames comes out of order
        gaps = gaps[gaps > 0]
        period = float(np.median(gaps[gaps < 1.5 * np.percentile(gaps, 25)])) if len(gaps) else math.inf
        return {
            "messages": len(self.stamps_ns),
            "rate_hz": round(SECOND / period, 1),
            # A late stamp makes a long gap and a short one, which cancel.
            "dropped": max(int(np.round(gaps / period).sum()) - len(gaps), 0),
            "delay_ms": round(float(np.median(self.delays_ns)) / 1e6, 1) if self.delays_ns else None,
            "bytes": self.bytes,
        }


class Examination(PlanningInputs[None]):
    """Feeds messages to the planner's own checks. `qos` is filled in, by topic, for a live graph."""

    def __init__(
        self,
        inputs: Inputs,
        rig: Rig,
        strip_size: tuple[int, int],
        calibration: Calibration,
        top_speed_mps: float = math.inf,
        fitness: Fitness | None = None,
        reads_classes: bool = False,
    ) -> None:
        self._reads_classes = reads_classes
        self.inputs, self._top_speed_mps, self._fitness = inputs, top_speed_mps, fitness
        self.qos: dict[str, str] = {}
        self.sets = 0
        super().__init__(Observer(rig, strip_size, inputs.cameras, calibration), raise_errors=True)
        self.observer.odometry_topic = inputs.odometry
        self._traffic: defaultdict[str, TopicStats] = defaultdict(TopicStats)
        self._faults = FaultCounts()
        self._seen: tuple[FrameSet, Array] | None = None
        self._decoded_ns = self._arrival_ns = 0
        self._vehicle, self._notes = calibration.vehicle, list[str]()
        self._lidar: LidarExamination | None = None
        self.handlers["LaserScan"] = self.on_points

    @property
    def watched(self) -> tuple[str, ...]:
        """The topics whose timing is reported."""
        return (*self.inputs.cameras, self.inputs.odometry, *([self._lidar.lidar.monitor.topic] if self._lidar else []))

    def watch_lidar(self, bag: Bag, chosen: str | None) -> str | None:
        """Examine the chosen LiDAR, or the only one, and return its topic."""
        try:
            topic = find_lidar(bag, chosen, scans=True)
        except InputError as error:
            if chosen:
                raise
            self._notes.append(f"no LiDAR was examined: {error}")
            return None
        if topic:
            self._lidar = LidarExamination(
                LidarInput(topic, self.observer.mounting, self.observer.odometry, self._vehicle)
            )
        return topic

    def on_points(self, topic: str, message: Any, now_ns: int) -> None:
        if self._lidar:
            self._lidar.lidar.add(message, now_ns)
            self._lidar.watch()

    def input_faults(self, now_ns: int) -> list[Fault]:
        return [
            *super().input_faults(now_ns),
            *filter(None, [self._lidar.lidar.fault(now_ns) if self._lidar else None]),
        ]

    def read(self, bag: Bag, seconds: float, lidar: str | None = None) -> None:
        self.watch_lidar(bag, lidar)
        topics = [topic for topic in dict.fromkeys((*self.inputs.topics, *self.watched)) if topic in bag.topics]
        total = sum(bag.topics[topic].count for topic in topics)
        for topic, arrival_ns, message in progress(bag.messages(topics), "Reading", total):
            if arrival_ns - bag.span_ns[0] > seconds * SECOND:
                break
            self.add(topic, message, arrival_ns)

    def add(self, topic: str, message: Any, arrival_ns: int, handler: Handler[None] | None = None) -> None:
        self._arrival_ns = arrival_ns
        before_ns = self.observer.odometry.monitor.stamp_ns
        super().add(topic, message, arrival_ns, handler)
        stamp = None
        if topic == self.inputs.odometry and message_type(message) == "TFMessage":  # which moves other frames too
            stamp = None if (after_ns := self.observer.odometry.monitor.stamp_ns) == before_ns else after_ns
        elif topic in self.watched:
            stamp = stamp_ns(message)
        if stamp is not None:
            traffic = self._traffic[topic]
            traffic.stamps_ns.append(stamp)
            traffic.delays_ns.append(arrival_ns - stamp)
            traffic.bytes = max(traffic.bytes, len(getattr(message, "data", ())))
        self._faults.add([fault for fault in self.input_faults(arrival_ns) if fault.code != Code.WAITING])

    def count_from_here(self) -> None:
        """Forget the timing so far, which our own start-up has disturbed."""
        self._traffic.clear()
        self._faults = FaultCounts()
        self.sets = 0

    def report(self, output: Path, segment: Callable[[Array], Array] | None = None) -> dict[str, Any]:
        """Write summary.json and, if a set could be decoded, strip.png, tinted with what `segment` finds."""
        topics = {name: self._traffic[name].figures() for name in self.watched}
        for name, qos in self.qos.items():
            topics[name]["qos"] = qos
        picture = output / "strip.png"
        picture.unlink(missing_ok=True)
        if self._seen:
            frames, strip = self._seen
            for camera in frames.builder.cameras:
                topics[camera.name]["calibration"] = _describe(camera)
            drawn = draw_paths(
                tint(strip, segment(strip) if segment else None),
                frames.builder.mounted_rig,
                [(STRAIGHT_AHEAD, PLANNED)],
            )
            with atomic_path(picture) as partial:
                partial.write_bytes(cv2.imencode(".png", drawn[..., ::-1])[1].tobytes())
        self._faults.add([fault for fault in self.input_faults(self._arrival_ns) if fault.code == Code.WAITING])
        self._faults.add(list(_losses(topics)))
        problems = [f"{row['source']}: {row['text']}" for row in self._faults.rows]
        if not self.sets and not problems:
            problems.append("no complete set of frames came; check that the cameras and the odometry run together")
        arguments = [f"cameras:={','.join(self.inputs.cameras)}", f"odometry:={self.inputs.odometry}"]
        arguments += [f"route:={self.inputs.route}"] if self.inputs.route else []
        from_above = output / "lidar.png"
        from_above.unlink(missing_ok=True)
        if self._lidar:
            topic = self._lidar.lidar.monitor.topic
            topics[topic]["calibration"] = self._lidar.describe()
            arguments.append(f"points:={topic}")
        summary = {
            "topics": topics,
            "sets": self.sets,
            "coverage": str(self.observer.coverage or "") or None,
            "picture": str(picture) if self._seen else None,
            "lidar_picture": str(from_above) if self._lidar and self._lidar.draw(from_above) else None,
            "problems": problems,
            "faults": self._faults.rows,
            "advice": [*self._advice(topics), *(self._lidar.advice() if self._lidar else ()), *self._notes],
            "launch_arguments": shlex.join(arguments),
        }
        write_summary(output, summary)
        return summary

    def _job(self, frames: FrameSet, now_ns: int) -> None:
        if not self.sets:
            self._faults = FaultCounts()  # What went wrong before the first set was start-up.
        self.sets += 1
        self.navigator.guidance(frames.ego)  # which finds out whether the car is on the route
        unfit = too_fast(frames.ego, self._top_speed_mps), narrowed_view(self.observer.coverage, self._fitness)
        self._faults.add(list(filter(None, unfit)))
        self._decode(frames, now_ns)

    def _on_jump(self, now_ns: int) -> None:
        """The observer counts these, for the advice."""
        if self._lidar:
            self._lidar.lidar.reset()

    def _decode(self, frames: FrameSet, arrival_ns: int) -> None:
        """Three sets a second at most, so that the doctor does not cause the drops that it counts."""
        if self.sets > 1 and abs(arrival_ns - self._decoded_ns) < SECOND // 3:
            return
        self._decoded_ns = arrival_ns
        try:
            self._seen = frames, self.observer.observe(frames, Command.FORWARD).pixels
        except FaultError as error:
            self._faults.add([error.fault])

    def _advice(self, topics: dict[str, dict[str, Any]]) -> Iterator[str]:
        if coverage := self.observer.coverage:
            least_view, (low_m, high_m) = 0.9, (coverage.trained_height_m - 0.3, coverage.trained_height_m + 0.3)
            if self._reads_classes:
                least_view, (low_m, high_m) = CLASSES_VIEW, CLASSES_HEIGHTS_M
            if coverage.view < least_view:
                yield f"{1 - coverage.view:.0%} of the model's view is black; add cameras, or train on this rig"
            if not low_m <= coverage.height_m <= high_m:
                yield "the cameras' height differs from the training rig's; check road_z, or train on this rig"
        if self.observer.resets:
            yield f"the planner would reset {self.observer.resets} times, last because {self.observer.reset_reason}"
        if slow := [name for name, each in topics.items() if 0 < each["rate_hz"] < 5]:
            yield f"{', '.join(slow)}: under 5 Hz, which is too slow to drive on, or to notice a failure in time"
        delays = [abs(each["delay_ms"]) for each in topics.values() if each["delay_ms"] is not None]
        if delays and max(delays) > 300:
            yield (
                f"stamps lie up to {max(delays) / 1e3:.2f} s from their arrival, so a follower would find the plans "
                "old; synchronise the clocks, shorten the drivers' queues, or publish /clock and set use_sim_time"
            )
        if self.qos:
            yield from _transport_advice([topics[name] for name in self.inputs.cameras])


def _losses(topics: dict[str, dict[str, Any]]) -> Iterator[Fault]:
    for name, each in topics.items():
        if each["dropped"] > max(1, LOSS_TOLERATED * each["messages"]):
            total = each["dropped"] + each["messages"]
            text = f"{each['dropped']} of {total} messages are missing; check its driver and the transport"
            yield Fault(Code.LOSSY, name, text)


def _transport_advice(cameras: list[dict[str, Any]]) -> Iterator[str]:
    if any(
        not each["messages"] or (each["bytes"] > LARGE_BYTES and (each["dropped"] or "best effort" in each["qos"]))
        for each in cameras
    ):
        yield (
            "large images get lost with DDS's defaults: publish them reliably, and under Fast DDS start the cameras' "
            "drivers with FASTRTPS_DEFAULT_PROFILES_FILE set to emplan_ros's config/fastdds.xml"
        )
    needed = sum(each["bytes"] for each in cameras)
    if RECEIVE_BUFFER.exists() and needed > (allowed := int(RECEIVE_BUFFER.read_text())):
        size = max(2 * needed, 1 << 26)
        yield (
            f"a set of frames is {needed / 1e6:.1f} MB and a socket's buffer at most {allowed / 1e6:.1f} MB; over a "
            f"network, or under Cyclone DDS, run: sudo sysctl net.core.rmem_max={size} net.core.rmem_default={size}"
        )


def _describe(camera: Camera) -> str:
    x, y, z = axis = camera.ego_from_optical[:, 2]
    left, right = camera.rays(np.array([[0, camera.cy], [camera.width - 1, camera.cy]], float))
    view = np.degrees(np.arccos(np.clip([left @ axis, right @ axis], -1, 1)).sum())
    yaw, pitch = np.degrees([math.atan2(y, x), math.atan2(-z, math.hypot(x, y))])
    position = ", ".join(f"{metres:.2f}" for metres in camera.position)
    return (
        f"{camera.width}x{camera.height} {camera.model}, {view:.0f} deg wide, at ({position}) m, "
        f"yaw {round(yaw)} deg, pitch {round(pitch)} deg"
    )


def as_text(summary: dict[str, Any]) -> str:
    lines = []
    for name, each in summary["topics"].items():
        timing = f"{each['rate_hz']} Hz, {each['delay_ms']} ms late, {each['dropped']} dropped"
        heard = f"{each['messages']} messages, {timing}" if each["messages"] else "silent"
        lines += [name, *(f"    {text}" for text in (heard, each.get("qos"), each.get("calibration")) if text)]
    lines += ["", f"{summary['sets']} complete sets" + (f"; {summary['coverage']}." if summary["coverage"] else ".")]
    if summary["picture"]:
        check = "The path drawn on it should lie on the road, straight ahead."
        lines.append(f"What the model sees: {summary['picture']}. {check}")
    if summary["lidar_picture"]:
        lines.append(f"What the LiDAR sees: {summary['lidar_picture']}. The open road should hold no dots.")
    lines += [f"PROBLEM  {text}" for text in summary["problems"]] + [f"advice   {text}" for text in summary["advice"]]
    return "\n".join(lines)
