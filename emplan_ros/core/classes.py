"""The class picture: what a policy behind a segmenter sees in place of colours.

It is an RGB image, so it is stored and shown as strips are. Red is vehicle, blue is person, and green rises from what
no camera sees, through anything else and road, to road paint. A pixel of several things mixes their colours.
"""

from enum import IntEnum

import numpy as np

PATCH, CELLS = 14, 4  # pixels along one of the segmenter's patches: of the strip, and of the class picture


class Class(IntEnum):
    OTHER = 0
    ROAD = 1
    LINE = 2
    VEHICLE = 3
    PERSON = 4  # cyclists too


COLOURS = np.array([(0, 64, 0), (0, 160, 0), (0, 255, 0), (255, 64, 0), (0, 64, 255)], np.uint8)


def class_size(strip_size: tuple[int, int]) -> tuple[int, int]:
    return strip_size[0] // PATCH * CELLS, strip_size[1] // PATCH * CELLS
