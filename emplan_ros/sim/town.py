"""A town as plain arrays in the map frame, read from a SUMO network."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from xml.sax import parse

import numpy as np
import shapely
import sumolib

from emplan_ros.core.geometry import Array, arc_lengths, interpolate, rotate

_ACROSS = {1: "lLt", -1: "rRT"}  # SUMO's letters for the turns that cross oncoming traffic, by `Town.inwards`


@dataclass(frozen=True, eq=False)
class TownLane:
    id: str
    edge: str  # the lanes of an edge lie side by side and go one way
    kind: Literal["driving", "shoulder", "pavement", "crossing"]  # a shoulder is road that cars do not drive on
    centre: Array  # [N, 2]
    heights: Array  # [N]. The world is flat; these only keep a bridge's traffic apart from the road below
    width: float
    speed_limit: float
    internal: bool  # inside a junction
    has_left: bool  # a driving lane of the same edge lies there
    has_right: bool

    @cached_property
    def length(self) -> float:
        return float(arc_lengths(self.centre)[-1])

    def pose(self, along: float) -> Array:
        """On the centre line, held at its ends."""
        along = min(max(along, 0.0), self.length)
        behind, here, ahead = interpolate(along + np.array([-0.5, 0, 0.5]), arc_lengths(self.centre), self.centre)
        return np.array([*here, np.arctan2(*(ahead - behind)[::-1])])

    @cached_property
    def outline(self) -> Any:
        """A shapely polygon."""
        return shapely.LineString(self.centre).buffer(self.width / 2, cap_style="flat", join_style="mitre")


@dataclass(frozen=True, eq=False)
class Link:
    """A way through a junction, from the end of one lane to the start of another."""

    source: TownLane
    via: tuple[TownLane, ...]
    target: TownLane
    turn: str  # SUMO's letter: s, l, r, L, R (partly), t or T (back)
    across: bool  # whether it turns across the oncoming traffic
    signal: str  # the traffic light's name, or empty
    signal_index: int
    yields_to: tuple[str, ...]  # the first `via` lanes of the links that have priority over this one


@dataclass(frozen=True, eq=False)
class StopLine:
    """Across the end of a lane. With a `signal` it has a light; without, it is a give-way line."""

    lane: TownLane
    signal: str
    ends: Array  # [left and right, xy]


@dataclass(frozen=True, eq=False)
class Town:
    name: str
    network: bytes  # SUMO's .net.xml
    lanes: dict[str, TownLane]
    links: dict[str, list[Link]]  # by the id of their source, for every driving lane outside junctions
    junctions: list[Array]  # [N, 2] outlines of the roadway inside junctions
    corners: list[Array]  # [N, 2] outlines of the pavement around junctions
    stop_lines: list[StopLine]
    inwards: int = 1  # the way from the kerb to the middle of the road: 1 is left, and -1 is for left-hand traffic

    @cached_property
    def edges(self) -> dict[str, list[TownLane]]:
        """The driving lanes of each edge outside junctions, from the kerb inwards."""
        edges: dict[str, list[TownLane]] = {}
        for lane_id in self.links:
            edges.setdefault(self.lanes[lane_id].edge, []).append(self.lanes[lane_id])
        return edges

    def link(self, lane: TownLane, edge: str) -> Link | None:
        """The way from a lane to an edge: into its inner lane after a turn across, and otherwise nearest the kerb."""
        ways = [link for link in self.links[lane.id] if link.target.edge == edge]
        ways.sort(key=lambda link: self.edges[edge].index(link.target))
        return ways[-ways[0].across] if ways else None

    def exits(self, edge: str) -> list[str]:
        """The edges that follow one."""
        return list(dict.fromkeys(link.target.edge for lane in self.edges[edge] for link in self.links[lane.id]))


def read_town(name: str, network: bytes) -> Town:
    reader = sumolib.net.NetReader(withInternal=True)
    parse(io.BytesIO(network), reader)
    net, inwards = reader.getNet(), -1 if re.search(rb'<net [^>]*lefthand="(true|1)"', network) else 1
    lanes: dict[str, TownLane] = {}
    corners = []
    for edge in net.getEdges():
        if edge.getFunction() == "walkingarea":
            corners.append(np.array(edge.getLane(0).getShape()))
        else:
            lanes |= {lane.getID(): _lane(lane, inwards) for lane in edge.getLanes() if _is_part(lane)}
    links = {
        lane.id: [_link(way, net, lanes, inwards) for way in net.getLane(lane.id).getOutgoing() if _is_road(way)]
        for lane in lanes.values()
        if lane.kind == "driving" and not lane.internal
    }
    corners = [corner for corner in corners if len(corner) > 2]
    pavement = shapely.union_all([shapely.Polygon(corner).buffer(0) for corner in corners])
    shapes = [shapely.Polygon(node.getShape()).buffer(0) for node in net.getNodes() if len(node.getShape() or ()) > 2]
    roadways = shapely.difference(np.array(shapes, object), pavement)
    # Shrinking and growing removes the slivers that rounded coordinates leave along the pavement.
    roadways = shapely.get_parts(shapely.buffer(shapely.buffer(roadways, -0.1), 0.1, join_style="mitre"))
    driven = shapely.STRtree([shapely.LineString(lane.centre) for lane in lanes.values() if lane.kind == "driving"])
    junctions = [np.array(part.exterior.coords) for part in roadways if len(driven.query(part, "intersects"))]
    return Town(name, network, lanes, links, junctions, corners, _stop_lines(links), inwards)


def _drives(lane: Any) -> bool:
    return bool(lane.allows("passenger"))


def _is_part(lane: Any) -> bool:
    """Of the town. Railways and cycle paths of their own are not."""
    edge = lane.getEdge()
    beside_cars = any(map(_drives, edge.getLanes()))
    return _drives(lane) or (edge.getFunction() != "internal" and (beside_cars or lane.allows("pedestrian")))


def _is_road(connection: Any) -> bool:
    ends = connection.getFromLane(), connection.getToLane()
    return all(_drives(lane) and not lane.getEdge().getFunction() for lane in ends)


def _lane(lane: Any, inwards: int) -> TownLane:
    edge, shape = lane.getEdge(), np.array(lane.getShape3D())
    driving = [other.getIndex() for other in edge.getLanes() if _drives(other)] if _drives(lane) else []
    walkway: Literal["crossing", "pavement"] = "crossing" if edge.getFunction() == "crossing" else "pavement"
    return TownLane(
        id=lane.getID(),
        edge=edge.getID(),
        kind="driving" if driving else walkway if lane.allows("pedestrian") else "shoulder",
        centre=shape[:, :2],
        heights=shape[:, 2],
        width=lane.getWidth(),
        speed_limit=lane.getSpeed(),
        internal=bool(edge.getFunction()),
        has_left=lane.getIndex() + inwards in driving,
        has_right=lane.getIndex() - inwards in driving,
    )


def _link(connection: Any, net: Any, lanes: dict[str, TownLane], inwards: int) -> Link:
    via, step = [], connection
    while step.getViaLaneID() in lanes:
        via.append(lanes[step.getViaLaneID()])
        step = net.getLane(step.getViaLaneID()).getOutgoing()[0]
    node = connection.getJunction()
    rivals = [other for other in node.getConnections() if _is_road(other) and other.getFrom() != connection.getFrom()]
    return Link(
        source=lanes[connection.getFromLane().getID()],
        via=tuple(via),
        target=lanes[connection.getToLane().getID()],
        turn=connection.getDirection(),
        across=connection.getDirection() in _ACROSS[inwards],
        signal=connection.getTLSID(),
        signal_index=connection.getTLLinkIndex(),
        yields_to=tuple(other.getViaLaneID() for other in rivals if node.hasFoes() and node.forbids(other, connection)),
    )


def _stop_lines(links: dict[str, list[Link]]) -> list[StopLine]:
    lines = []
    for ways in filter(None, links.values()):
        lane, signal = ways[0].source, ways[0].signal
        # On a main road only those who turn across give way, and no line is painted for them.
        if signal or any(way.yields_to and not way.across for way in ways):
            end = lane.pose(lane.length)
            across = rotate(np.array([[0, 0.5], [0, -0.5]]) * lane.width, end[2])
            lines.append(StopLine(lane, signal, end[:2] + across))
    return lines


def every_metre(line: Array) -> Array:
    """An [N, 2] polyline as x + iy, a metre apart: many small sums are faster on complex numbers than on pairs."""
    arcs = arc_lengths(line)
    return np.asarray(np.interp(np.arange(arcs[-1] + 1e-6), arcs, line[:, 0] + 1j * line[:, 1]))
