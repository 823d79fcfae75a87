"""Where towns come from: a seed, or the user's OpenDRIVE or SUMO map. Both pass through SUMO's netconvert."""

import gzip
import itertools
import subprocess
import tempfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import sumo
from scipy.interpolate import BSpline

from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array, rotate
from emplan_ros.sim.town import Town, read_town

STREET_SPEED, AVENUE_SPEED = 30 / 3.6, 40 / 3.6  # m/s with one lane each way, and with more
TOP_SPEED = 90 / 3.6
GRID = 4  # streets each way
Node: TypeAlias = tuple[int, int]

_COMMON = "--xml-validation never --offset.disable-normalization --no-turnarounds --default.connection.cont-pos 0"
_PAVEMENTS = "--sidewalks.guess --crossings.guess"
_TURNS = "--junctions.internal-link-detail 12 --junctions.limit-turn-speed 2.5"
_GENERATED = f"--sidewalks.guess.max-speed {TOP_SPEED + 1} {_TURNS}"
_OPENDRIVE = f"--geometry.remove --opendrive.curve-resolution 1 {_TURNS}"
_OPENDRIVE += " --sidewalks.guess.max-speed 20 --default.sidewalk-width 3"
_SUFFIXES = (".xodr", ".xml", ".xodr.gz", ".xml.gz")
_LEFT_HAND, _FAST_RING, _TIGHT_CORNER, _PARKING = 0.25, 0.25, 0.5, 0.45  # shares of towns, junctions and roads
_PARKING_LANE_M = 2.3


@lru_cache(maxsize=2)
def generate_town(seed: int) -> Town:
    """A warped grid of streets and avenues, with a few roads missing and round outer corners.

    Most are about 400 m across. Some are twice that, inside a fast ring road.
    """
    random = np.random.default_rng(seed)
    ring_speed = random.uniform(50 / 3.6, TOP_SPEED) if random.random() < _FAST_RING else None
    lines = np.cumsum(random.uniform(115, 160, (2, GRID)), axis=1) * (2 if ring_speed else 1)
    places = {
        (i, j): np.array([lines[0, i], lines[1, j]]) + random.uniform(-14, 14, 2)
        for i, j in itertools.product(range(GRID), repeat=2)
    }
    lanes = random.choice([1, 2], (2, GRID), p=[0.55, 0.45])  # of each road along x, and along y
    lanes[:, [0, -1]] = lanes[0, 0]  # the outer roads are one ring
    roads = _roads(random)
    lane_m = random.choice([3.2, 3.5])
    kerb_lane_m = lane_m + random.choice([0, random.uniform(0.2, 0.9)])  # with its gutter, if it has one
    edges = []
    for chain in roads:
        axis = int(chain[0][0] == chain[1][0])
        count = lanes[axis, chain[0][1 - axis]]
        on_ring = chain[0][1 - axis] in (0, GRID - 1)
        speed = (on_ring and ring_speed) or (STREET_SPEED if count == 1 else AVENUE_SPEED)
        shape = _shape([places[node] for node in chain], random)
        # The ring goes straight through its junctions, so it is always the main road there.
        priority = 9 if on_ring else 2 * count + axis
        for (start, *_, end), points in ((chain, shape), (chain[::-1], shape[::-1])):
            parking = int(speed <= AVENUE_SPEED and random.random() < _PARKING)
            shoulder = f'<lane index="0" width="{_PARKING_LANE_M}" disallow="all"/>' if parking else ""
            edges.append(
                f'<edge id="{_name(start)}{_name(end)}" from="{_name(start)}" to="{_name(end)}" '
                f'numLanes="{count + parking}" width="{lane_m}" speed="{speed}" priority="{priority}" '
                f'shape="{" ".join(f"{x:.2f},{y:.2f}" for x, y in points)}">'
                f'{shoulder}<lane index="{parking}" width="{kerb_lane_m:.2f}"/></edge>'
            )
    nodes = [
        f'<node id="{_name(node)}" x="{places[node][0]:.2f}" y="{places[node][1]:.2f}" '
        f'radius="{random.uniform(*(0, 1.2) if random.random() < _TIGHT_CORNER else (1.2, 9)):.1f}" '
        f'type="{"traffic_light" if random.random() < 0.6 else "priority"}"/>'
        for node in sorted({chain[end] for chain in roads for end in (0, -1)})
    ]
    inputs = {"node-files": f"<nodes>{''.join(nodes)}</nodes>", "edge-files": f"<edges>{''.join(edges)}</edges>"}
    name = f"town {seed}"
    files = {option: text.encode() for option, text in inputs.items()}
    side = "--lefthand" if random.random() < _LEFT_HAND else ""
    pavement = f"--default.sidewalk-width {random.uniform(1.6, 3):.1f}"  # a corner's radius is added to it
    return read_town(name, _netconvert(name, files, f"{_GENERATED} {_PAVEMENTS} {pavement} {side}"))


def map_files(path: Path) -> list[Path]:
    """A map, or those of a folder by name."""
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.iterdir() if file.name.lower().endswith(_SUFFIXES)):
        return files
    raise InputError(f"{path}: holds no map. Give OpenDRIVE (.xodr) or SUMO (.net.xml) files, gzipped or not.")


def load_town(path: Path) -> Town:
    """From .xodr or .net.xml, gzipped or not. An OpenDRIVE map without signals gets them at its larger junctions."""
    packed = path.suffix.lower() == ".gz"
    name = (path.stem if packed else path.name).lower()
    if not name.endswith(_SUFFIXES):
        raise InputError(f"{path}: not a map. Give an OpenDRIVE (.xodr) or SUMO (.net.xml) file, gzipped or not.")
    try:
        data = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}). Copy it again.") from error
    return _imported(path, data, name.endswith(".xodr"))


@lru_cache(maxsize=2)
def _imported(path: Path, data: bytes, opendrive: bool) -> Town:
    if opendrive:
        guess = "" if b"<signal " in data else "--tls.guess"
        network = _netconvert(str(path), {"opendrive-files": data}, f"{_OPENDRIVE} {_PAVEMENTS} {guess}")
    else:
        network = _netconvert(str(path), {"sumo-net-file": data}, "--no-internal-links false")
    town = read_town(path.name.partition(".")[0], network)
    if not town.edges:
        raise InputError(f"{path}: has no lane for cars. Give a map of roads.")
    return town


def _name(node: Node) -> str:
    return f"{'ABCDEFGH'[node[0]]}{node[1]}"


def _roads(random: np.random.Generator) -> list[list[Node]]:
    """Each runs from junction to junction; those of three nodes pass round a corner of the town."""
    last = GRID - 1
    corners = list(itertools.product((0, last), repeat=2))
    pairs = [[(i, j), (i + 1, j)] for i in range(last) for j in range(GRID)]
    pairs += [[start[::-1], end[::-1]] for start, end in pairs]
    inner = [pair for pair in pairs if all(0 < index < last for node in pair for index in node)]
    missing = inner[random.integers(len(inner))] if random.random() < 0.6 else None
    bends = [[(abs(i - 1), j), (i, j), (i, abs(j - 1))] for i, j in corners]
    return [pair for pair in pairs if pair != missing and not set(pair) & set(corners)] + bends


def _shape(places: list[Array], random: np.random.Generator) -> Array:
    """A smooth line that leaves and meets its junctions straight."""
    start, end = places[0], places[-1]
    if len(places) == 3:
        corner, reach = places[1], random.uniform(0.35, 0.7)
        middle = [corner + reach * (start - corner), corner, corner + reach * (end - corner)]
    elif random.random() < 0.45:
        swing = rotate(end - start, np.pi / 2) * random.uniform(0.04, 0.11) * random.choice([-1, 1])
        middle = [start + (end - start) * share + swing * side for share, side in ((0.3, 0), (0.55, 1), (0.8, 0))]
    else:
        return np.array(places)
    controls = np.array([start, *middle, end])
    steps = np.linalg.norm(np.diff(controls, axis=0), axis=1)
    # Doubled control points along the first and last legs keep the curve on them.
    lead = [controls[1] + (start - controls[1]) * min(0.9, steps[1] / steps[0])]
    tail = [controls[-2] + (end - controls[-2]) * min(0.9, steps[-2] / steps[-1])]
    controls = np.array(lead + middle + tail)
    curve = BSpline(np.arange(len(controls) + 3), controls, 2)(np.linspace(2, len(controls), 31))
    return np.vstack([start, curve, end])


def _netconvert(name: str, inputs: dict[str, bytes], options: str) -> bytes:
    # The inputs are copied because netconvert reads a comma in a path as a list.
    with tempfile.TemporaryDirectory() as folder:
        for option, data in inputs.items():
            Path(folder, option).write_bytes(data)
        command = [str(Path(sumo.SUMO_HOME, "bin", "netconvert")), *f"{_COMMON} {options} -o town.net.xml".split()]
        command += [f"--{option}={option}" for option in inputs]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if ended.returncode:
            cause = next((line for line in ended.stderr.splitlines() if "rror" in line), "netconvert failed")
            raise InputError(f"{name}: SUMO cannot read this map ({cause}). Check it with netconvert.")
        return Path(folder, "town.net.xml").read_bytes()
