"""A scripted drive along a straight road, played into an observer."""

import numpy as np

from emplan_ros.sensors.observer import Observer
from test.sensors.messages import CAMERAS, RIG, SIZE, camera_info, image, mount, odometry, tiles

START = 1000.0


def calibrated(cameras=CAMERAS, **options):
    observer = Observer(RIG, SIZE, [camera.name for camera in cameras], **options)
    for camera in cameras:
        observer.add(camera.name, camera_info(camera), 0)
        observer.add("/tf_static", mount(camera), 0)
    return observer


def script(seconds=2.0, cameras=CAMERAS, rates=(10, 10, 10), phases=(0, 0, 0), speed=10.0):
    """[arrival in seconds from the start, topic, message], with 50 Hz odometry and frames that take 25 ms."""
    events = [
        [t, "/odom", odometry(START + t, (5e5 + speed * t, 4e6, 0), (speed, 0, 0))]
        for t in np.arange(round(seconds * 50) + 3) / 50
    ]
    for camera, rate, phase in zip(cameras, rates, phases, strict=False):
        picture = tiles(camera.height, camera.width, 0)
        for index in range(round(seconds * rate)):
            picture[0, 0, 0], t = index % 256, index / rate + phase
            events.append([t + 0.025, camera.name, image(picture, seconds=START + t)])
    return sorted(events, key=lambda event: event[0])


class Run:
    """The sets that came out, by their time from the start, and the faults after each message."""

    def __init__(self, observer, events):
        self.sets, self.faults = {}, []
        for arrival, topic, message in events:
            if frames := observer.add(topic, message, round(arrival * 1e9)):
                self.sets[round(frames.stamp_ns / 1e9 - START, 3)] = frames
            self.faults += [(arrival, fault) for fault in observer.faults(round(arrival * 1e9))]
        self.faults = [(arrival, fault) for arrival, fault in self.faults if arrival > 0.15]

    def between(self, first, last):
        return [t for t in self.sets if first <= t <= last]


def messages_of(events, topic, first=0.0, last=np.inf):
    return [message for arrival, name, message in events if name == topic and first <= arrival < last]


def without(events, topic, first=0.0, last=np.inf):
    return [event for event in events if not (event[1] == topic and first <= event[0] < last)]
