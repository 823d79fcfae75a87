"""Which pixel of which camera each pixel of the strip shows.

Cameras are matched by direction alone, which is exact for distant things and needs no depth.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig

_TRANSFUSER_WIDTH, _TRANSFUSER_STRIDE = 1024, 4
_OUTSIDE = -8.0


@dataclass(frozen=True, eq=False)
class Warp:
    """One camera's part of the strip."""

    columns: slice  # of the strip
    window: tuple[slice, slice]  # the rows and columns of the image that it reads
    reduction: int  # of the window, by a box filter
    pixels: Array  # float32 [height, columns, 2] in the reduced window; outside it where the part is not this camera's

    @cached_property
    def maps(self) -> tuple[Array, Array]:
        """`pixels` in OpenCV's fixed point, which remaps nearly twice as fast."""
        return cv2.convertMaps(self.pixels[..., 0], self.pixels[..., 1], cv2.CV_16SC2)


@lru_cache(maxsize=4)
def strip_rays(rig: Rig, size: tuple[int, int]) -> tuple[Array, Array]:
    """The [height, width, 3] direction of each pixel of the strip, and the [width] panel of each column."""
    edges = np.cumsum([0, *(panel.width for panel in rig.panels)])
    across = (np.arange(size[0]) + 0.5) * edges[-1] / size[0]
    panels = np.searchsorted(edges, across, side="right") - 1
    rays = []
    for index, panel in enumerate(rig.panels):
        u = across[panels == index] - edges[index] + panel.left - 0.5
        v = (np.arange(size[1]) + 0.5) * panel.height / size[1] + panel.top - 0.5
        rays.append(panel.camera.rays(np.stack(np.meshgrid(u, v), -1)))
    return np.concatenate(rays, axis=1), panels


def build_table(
    rig: Rig, size: tuple[int, int], cameras: tuple[Camera, ...], road_z: float
) -> tuple[dict[int, Warp], Array]:
    """The warp of each camera that is needed, by index, and the [height, width] camera of each pixel, or -1."""
    rays, panels = strip_rays(rig, size)
    stretches = [
        (camera.position[2] - road_z) / (rig.cameras[0].position[2] - rig.road_z) if rig.match_height else 1.0
        for camera in cameras
    ]
    pixels, seen = zip(
        *(camera.pixels(rays * [1, 1, stretch]) for camera, stretch in zip(cameras, stretches, strict=True)),
        strict=True,
    )
    # A panel takes all that it can from the camera that points most nearly its way, so that seams stay where they were.
    alignment = _axes(cameras) @ _axes(rig.cameras).T
    owners = np.where(seen, alignment[:, None, panels], -2).argmax(0)
    owners[~np.any(seen, axis=0)] = -1
    used = np.unique(owners[owners >= 0]).tolist()
    return {index: _warp(cameras[index], pixels[index], owners == index) for index in used}, owners


def _axes(cameras: tuple[Camera, ...]) -> Array:
    return np.array([camera.ego_from_optical[:, 2] for camera in cameras])


def _warp(camera: Camera, pixels: Array, owned: Array) -> Warp:
    reduction = _reduction(pixels, owned)
    size = np.array([camera.width, camera.height])
    # Windows start on the grid of JPEG blocks, which also keeps the phase of Bayer and YUV samples.
    start = np.maximum(pixels[owned].min(0) // 8 - 1, 0).astype(int) * 8
    stop = np.minimum((pixels[owned].max(0) // 8 + 2).astype(int) * 8, size)
    reduced = np.clip((pixels - start + 0.5) / reduction - 0.5, 0, np.ceil((stop - start) / reduction) - 1)
    reduced = np.round(reduced * 32) / 32  # as the fixed point does, so that every device agrees
    first, last = np.flatnonzero(owned.any(0))[[0, -1]].tolist()
    columns = slice(first, last + 1)
    window = (slice(start[1], stop[1]), slice(start[0], stop[0]))
    return Warp(columns, window, reduction, np.where(owned[..., None], reduced, _OUTSIDE)[:, columns].astype("f4", "C"))


def _reduction(pixels: Array, owned: Array) -> int:
    """The box filter that keeps sampling from aliasing.

    A strip of TransFuser's size keeps the aliasing that it was defined with: it reads every fourth pixel unfiltered.
    """
    strides = np.linalg.norm(np.diff(pixels, axis=0), axis=-1)[owned[1:] & owned[:-1]]
    stride = float(np.median(strides)) if len(strides) else 1.0
    if owned.shape[1] >= _TRANSFUSER_WIDTH:
        stride /= _TRANSFUSER_STRIDE
    return next((factor for factor in (8, 4, 2) if stride > 0.9 * factor), 1)
