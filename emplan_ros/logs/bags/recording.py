"""A bag that is known to give frame sets, and what hindsight says about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault
from emplan_ros.core.observation import Command
from emplan_ros.core.progress import progress
from emplan_ros.logs.bags.driven import DrivenPath, OdometrySegment
from emplan_ros.logs.bags.inputs import Inputs
from emplan_ros.logs.bags.live_plans import LivePlans
from emplan_ros.logs.bags.reader import Bag
from emplan_ros.logs.bags.types import typestore
from emplan_ros.sensors.mounting import Mounting
from emplan_ros.sensors.observer import Observer
from emplan_ros.sensors.strip import FrameError

Arrival: TypeAlias = tuple[str, int, Any]  # topic, time of arrival, message
BY_DESIGN = ("faster than needed", "outside the view")  # reasons to skip a frame that are no fault


@dataclass
class Recording:
    bag: Bag
    inputs: Inputs
    calibration: list[Arrival]
    driven: DrivenPath
    mounting: Mounting = field(init=False)  # as it was known at the first set of frames
    live: LivePlans | None = None

    @staticmethod
    def survey(
        bag: Bag, inputs: Inputs, new_observer: Callable[[], Observer], with_progress: bool = False
    ) -> "Recording":
        """Read the calibration and the odometry, or refuse a bag of which nothing could be planned."""
        transforms = _first_transforms(bag, inputs)
        recording = Recording(bag, inputs, transforms + _first_infos(bag, inputs), DrivenPath())
        recording.mounting = recording.check(recording.connect(new_observer()))
        observer, resets = recording.connect(new_observer()), None
        observer.mounting.image_frames.update(recording.mounting.image_frames)
        if inputs.live_plans:
            recording.live = LivePlans(inputs.live_plans, bag.topics[inputs.live_plans].type)
        odometry: Iterable[Arrival] = recording._odometry()
        if with_progress:
            odometry = progress(odometry, "Reading odometry", bag.topics[inputs.odometry].count)
        for topic, arrival_ns, message in chain(recording.calibration, odometry):
            observer.add(topic, message, arrival_ns)
            if samples := observer.odometry.motion.samples:
                if resets != observer.resets:
                    recording.driven.stretches.append(OdometrySegment(samples[0].stamp_ns, arrival_ns))
                    recording.driven.stretches[-1].add(samples[0])  # a bare pose's velocity comes with the next
                    resets = observer.resets
                recording.driven.stretches[-1].add(samples[-1])
        return recording

    def connect(self, observer: Observer) -> Observer:
        observer.odometry_topic = self.inputs.odometry
        return observer

    def messages(self, *more_topics: str) -> Iterator[Arrival]:
        """The calibration comes first: a recorder hears latched messages late, but a node on the vehicle had them."""
        topics = (*self.inputs.topics, *more_topics)
        return chain(self.calibration, self.bag.messages(topics, changes_of=self.inputs.camera_infos))

    def _odometry(self) -> Iterator[Arrival]:
        """A live node's plans are picked up on the way, as each pass over a bag reads nearly all of it."""
        for topic, arrival_ns, data in self.bag.records(
            [self.inputs.odometry, *filter(None, [self.inputs.live_plans])]
        ):
            if self.live and topic == self.live.topic:
                self.live.add(arrival_ns, data)
            elif message := self.bag.decode(topic, arrival_ns, data):
                yield topic, arrival_ns, message

    def check(self, observer: Observer) -> Mounting:
        """Read up to the first usable set of frames, and name what stands in its way if there is none."""
        kinds: Counter[Code] = Counter()
        causes: dict[Code, Fault] = {}
        unheard = {*self.inputs.cameras, self.inputs.odometry}
        for topic, arrival_ns, message in self.messages():
            if topic not in self.inputs.sensors:
                continue
            if frames := observer.add(topic, message, arrival_ns):
                with suppress(FrameError):  # which is then among the faults
                    observer.observe(frames, Command.FORWARD)
                    return observer.mounting
            if topic != self.inputs.odometry or observer.odometry.monitor.received_ns is not None:
                unheard.discard(topic)
            faults = [] if unheard else [fault for fault in observer.faults(arrival_ns) if fault.code != Code.STALE]
            if faults and faults[0].code == Code.WAITING:  # for calibration, and the bag has no more of that
                cure = "The bag has none. See --calibration, or leave a camera out with --camera."
                raise InputError(f"{self.bag.path}: {faults[0]}.\n{cure}")
            if faults:
                kinds[faults[0].code] += 1
                causes[faults[0].code] = faults[0]
        if self.inputs.odometry in unheard:
            base = observer.mounting.base_frame
            raise InputError(
                f"{self.bag.path}: no odometry, since {self.inputs.odometry} does not move {base}. "
                "Record a nav_msgs/Odometry, or name the vehicle's frame as base_frame in --calibration."
            )
        apart = "the cameras and the odometry never run at the same time; record them together"
        raise InputError(f"{self.bag.path}: {causes[kinds.most_common(1)[0][0]] if kinds else apart}.")


def _first_transforms(bag: Bag, inputs: Inputs) -> list[Arrival]:
    by_frame: dict[str, Any] = {}
    for _, _, message in bag.messages(inputs.static_transforms):
        by_frame = {each.child_frame_id: each for each in message.transforms} | by_frame
    message = typestore().types["tf2_msgs/msg/TFMessage"](list(by_frame.values()))
    return [(topic, bag.span_ns[0], message) for topic in inputs.static_transforms[:1]]


def _first_infos(bag: Bag, inputs: Inputs) -> list[Arrival]:
    firsts: dict[str, Arrival] = {}
    for topic, _, message in bag.messages(inputs.camera_infos):
        firsts.setdefault(topic, (topic, bag.span_ns[0], message))
        if len(firsts) == len(inputs.camera_infos):
            break
    return list(firsts.values())
