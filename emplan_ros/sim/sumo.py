"""The SUMO process behind the traffic: starting it, and telling it about the ego and the lights."""

import math
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from emplan_ros.core.geometry import Array
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.scoring.bicycle import CarState
from emplan_ros.scoring.scene import DT
from emplan_ros.sim.course import Course
from emplan_ros.sim.maps import TOP_SPEED
from emplan_ros.sim.signals import Signals
from emplan_ros.sim.state import Kind

os.environ.setdefault("LIBSUMO_AS_TRACI", "quiet")  # or importing it warns about pyarrow
import libsumo

__all__ = ["EGO", "SIZES", "Sumo", "libsumo"]

EGO = "ego"
SIZES = {Kind.CAR: (4.5, 1.85, 1.5), Kind.VAN: (5.2, 2.0, 2.1), Kind.TRUCK: (7.0, 2.3, 3.0), Kind.BUS: (9.5, 2.4, 3.1)}
SIZES |= {Kind.WORKS: (6.0, 2.3, 3.0), Kind.AMBULANCE: (6.0, 2.2, 2.7), Kind.CYCLIST: (1.8, 0.6, 1.75)}
_TURN_SHOWS_M = 3.0  # before a junction
_AT_REST = 0.1  # m/s
_DRIVER = (
    'carFollowModel="IDM" accel="1.8" decel="2.5" emergencyDecel="8" tau="1.2" minGap="2.5" '
    f'maxSpeed="{TOP_SPEED}" speedFactor="normc(0.95,0.1,0.7,1.1)" '
    'lcKeepRight="0" lcSpeedGain="0.3" lcOvertakeRight="1"'
)
_OPTIONS = (
    f"--step-length {DT} --lanechange.duration 3 --collision.action none --time-to-teleport -1 --time-to-impatience 20 "
    "--max-depart-delay 0 --xml-validation never --no-step-log --no-warnings --duration-log.disable"
)


class Sumo:
    """libsumo holds one simulation a process."""

    def __init__(self, course: Course, signals: Signals, vehicle: Vehicle) -> None:
        if libsumo.isLoaded():
            raise RuntimeError("A process can hold one World at a time: close the other first.")
        self._course, self._town, self._signals, self._vehicle = course, course.town, signals, vehicle
        self._shown = -1  # the last stretch of the route that the traffic knows the ego to take
        self._lights: Array | int = -1
        sizes = {EGO: (vehicle.length, vehicle.width)} | {kind.name: size[:2] for kind, size in SIZES.items()}
        types = [f'<vType id="{name}" length="{size[0]}" width="{size[1]}" {_DRIVER}/>' for name, size in sizes.items()]
        with tempfile.TemporaryDirectory() as folder:
            network, drivers = Path(folder, "town.net.xml"), Path(folder, "drivers.xml")
            network.write_bytes(course.town.network)
            drivers.write_text(f"<additional>{''.join(types)}</additional>", encoding="utf-8")
            seed = str(course.seed % 2**31)
            libsumo.start(["sumo", "-n", str(network), "-a", str(drivers), "--seed", seed, *_OPTIONS.split()])
        libsumo.route.add(EGO, list(course.edges))
        libsumo.vehicle.add(EGO, EGO, EGO)

    def step(self, ego: CarState, place: float, lights: Array) -> None:
        for signal in {self._town.stop_lines[index].signal for index in (lights != self._lights).nonzero()[0]} - {""}:
            letters = self._signals.letters(signal, lights)
            count = len(libsumo.trafficlight.getRedYellowGreenState(signal))
            libsumo.trafficlight.setRedYellowGreenState(signal, "".join(letters.get(at, "r") for at in range(count)))
        self._lights = lights
        x, y = ego.x + self._vehicle.front * math.cos(ego.heading), ego.y + self._vehicle.front * math.sin(ego.heading)
        with suppress(libsumo.TraCIException):  # far from its route, or beyond its end, SUMO has no place for it
            # Or drivers would expect it to set off at once, and wait for ever for a car that waits for them.
            libsumo.vehicle.setMaxSpeed(EGO, TOP_SPEED if ego.speed > _AT_REST else _AT_REST)
            self._show_way(place + self._vehicle.front)
            libsumo.vehicle.moveToXY(EGO, "", -1, x, y, 90 - math.degrees(ego.heading), keepRoute=3)
        libsumo.simulationStep()

    def _show_way(self, bumper: float) -> None:
        """SUMO's drivers read each other's routes. The ego's goes straight on at each junction still to come."""
        stretches = self._course.stretches
        shown = sum(each.place + each.exit.length < bumper + _TURN_SHOWS_M for each in stretches[:-1])
        if shown != self._shown and libsumo.vehicle.getRoadID(EGO):
            edges = list(self._course.edges[: shown + 1])
            on = libsumo.vehicle.getRoute(EGO)[libsumo.vehicle.getRouteIndex(EGO)]
            edges = edges[max((at for at, edge in enumerate(edges) if edge == on), default=0) :]
            for _ in range(2):
                links = [link for lane in self._town.edges[edges[-1]] for link in self._town.links[lane.id]]
                edges += [link.target.edge for link in sorted(links, key=lambda link: link.turn != "s")[:1]]
            libsumo.vehicle.setRoute(EGO, edges)
            self._shown = shown

    def close(self) -> None:
        libsumo.close()
