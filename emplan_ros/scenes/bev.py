"""TransFuser's bird's-eye-view map, the target of the policy's BEV head."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

import cv2
import numpy as np

from emplan_ros.core.geometry import Array, box_corners, to_local
from emplan_ros.scenes.roads import RoadMap, square
from emplan_ros.scenes.traffic import Boxes, ObjectKind

ROWS, COLUMNS = 128, 256
CELL = 0.25  # metres
_RADIUS = 32.0


class Cell(IntEnum):
    """Painted in rising order."""

    BACKGROUND = 0
    ROAD = 1
    WALKWAY = 2
    BASELINE = 3
    STATIC = 4
    VEHICLE = 5
    PEDESTRIAN = 6


def paint_bev(road_map: RoadMap, boxes: Boxes, pose: Array) -> Array:
    """uint8 [128, 256] classes of the 32 m ahead of the rear axle at `pose`. Row 0 is nearest, column 0 rightmost."""
    window = square(pose, _RADIUS)
    lanes = [road_map.lanes[index] for index in road_map.lane_layer.touching(window)]
    connectors = [road_map.connectors[index] for index in road_map.connector_layer.touching(window)]
    junctions, walkways = (
        [layer.rings(index)[0] for index in layer.touching(window)]
        for layer in (road_map.intersections, road_map.walkways)
    )
    corners = box_corners(boxes.poses, boxes.sizes)
    shapes = [
        *((Cell.ROAD, ring) for ring in [lane.rings[0] for lane in lanes] + junctions),
        *((Cell.WALKWAY, ring) for ring in walkways),
        *((Cell.BASELINE, lane.baseline) for lane in lanes + connectors),
        *(
            (Cell[kind.name], box)
            for kind in (ObjectKind.STATIC, ObjectKind.VEHICLE, ObjectKind.PEDESTRIAN)
            for box in corners[boxes.kinds == kind]
        ),
    ]
    # Drawn transposed, as the devkit does: OpenCV's rasteriser is not symmetric in x and y.
    canvas = np.zeros((COLUMNS, ROWS), np.uint8)
    for (cell, _), pixels in zip(shapes, _pixels([shape for _, shape in shapes], pose), strict=True):
        if cell is Cell.BASELINE:
            cv2.polylines(canvas, [pixels], isClosed=False, color=(cell.value,), thickness=2)
        else:
            cv2.fillPoly(canvas, [pixels], color=(cell.value,))
    return np.ascontiguousarray(canvas.T)


def _pixels(shapes: Sequence[Array], pose: Array) -> list[Array]:
    local = to_local(pose, np.concatenate([np.zeros((0, 2)), *shapes]))
    pixels = (local / CELL + [0, COLUMNS / 2]).astype(np.int32)
    return [pixels[start:end] for start, end in pairwise(np.cumsum([0, *map(len, shapes)]).tolist())]
