"""Faces to images, far to near, for any camera."""

from dataclasses import dataclass
from itertools import repeat

import cv2
import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.geometry import Array, to_world
from emplan_ros.sim.render.faces import ANCHOR, BIAS, CORNERS, DETAIL, GROUND_BIAS, MATERIAL, NORMAL, RADIUS, RANGE_M
from emplan_ros.sim.render.look import Look, elevation_index

# Painting at twice the size and averaging is faster than OpenCV's smooth edges, which also fatten small things.
OVERSAMPLING = 2
SUBPIXEL_BITS = 4
NEAR_M = 0.4
# The faces of a cube around a lens, each as its right, down and forward in the optical frame.
_CUBE = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, -1]],
    ],
    float,
)


@dataclass(frozen=True)
class _Lens:
    """The ideal pinhole views that make up a camera's image, and where in them, stacked, each of its pixels lies."""

    views: list[Camera]
    lookup: Array | None = None

    @classmethod
    def of(cls, camera: Camera) -> "_Lens":
        if camera.model == "pinhole" and not any(camera.distortion):
            return cls([camera])
        rays = camera.rays(np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype(float))
        rotations = camera.ego_from_optical @ _CUBE.transpose(0, 2, 1)
        side = (rays @ rotations[:, :, 2].T).argmax(-1)
        views: list[Camera] = []
        lookup = np.empty((camera.height, camera.width, 2), np.float32)
        for index in np.unique(side):
            local = rays[side == index] @ rotations[index]
            pixels = camera.fx * local[:, :2] / local[:, 2:]
            centre = 1 - np.floor(pixels.min(0))
            width, height = (pixels.max(0) + centre + 3).astype(int).tolist()
            lookup[side == index] = pixels + centre + (0, sum(view.height for view in views))
            rotation, (cx, cy) = tuple(rotations[index].ravel()), centre
            views.append(Camera(camera.name, width, height, camera.fx, camera.fx, cx, cy, rotation, camera.position))
        return cls(views, lookup)

    def image(self, pictures: list[Array]) -> Array:
        if self.lookup is None:
            return pictures[0]
        width = max(view.width for view in self.views)
        stack = np.vstack([np.pad(picture, ((0, 0), (0, width - picture.shape[1]), (0, 0))) for picture in pictures])
        return cv2.remap(stack, self.lookup[..., 0], self.lookup[..., 1], cv2.INTER_LINEAR)


class Painter:
    """Paints for cameras that sit close together on one car, above a road at z = 0."""

    def __init__(self, cameras: tuple[Camera, ...]) -> None:
        self._lenses = [_Lens.of(camera) for camera in cameras]
        views = [view for lens in self._lenses for view in lens.views]
        self._eye = np.mean([camera.position for camera in cameras], axis=0)
        self.focal = max(camera.fx for camera in cameras)
        shift = (OVERSAMPLING - 1) / 2
        enlarge = np.array([[OVERSAMPLING, 0, shift], [0, OVERSAMPLING, shift], [0, 0, 1]])
        self._projections = np.stack([enlarge @ view.matrix @ view.ego_from_optical.T for view in views])
        self._offsets = self._projections @ (self._eye - [view.position for view in views])[..., None]
        self._sizes = OVERSAMPLING * np.array([(view.width, view.height) for view in views])
        self._elevations = [
            elevation_index(np.dstack(np.meshgrid(np.arange(width), np.arange(height), 1)) @ np.linalg.inv(matrix).T)
            for matrix, (width, height) in zip(self._projections, self._sizes, strict=True)
        ]
        self._look: Look | None = None
        self._backdrops: list[Array] = []

    def eye(self, pose: Array) -> Array:
        """Where the cameras are in the map frame."""
        return np.append(to_world(pose, self._eye[:2]), self._eye[2])

    def within_sight(self, rows: Array, eye: Array, margin_m: float = 0.0) -> tuple[Array, Array]:
        """Which faces show from somewhere within `margin_m` of the eye, and how far away their anchors are."""
        x, y = rows[:, ANCHOR.start] - eye[0], rows[:, ANCHOR.start + 1] - eye[1]
        distances = np.sqrt(x * x + y * y)
        near = distances - rows[:, RADIUS] - margin_m < np.minimum(rows[:, DETAIL] * self.focal, RANGE_M)
        return near & (np.einsum("ij,ij->i", eye - rows[:, :3], rows[:, NORMAL]) > -margin_m), distances

    def paint(self, rows: Array, pose: Array, look: Look) -> list[Array]:
        """One RGB image a camera, with the rear axle at `pose`."""
        eye = self.eye(pose)
        shown, distances = self.within_sight(rows, eye)
        order = np.flatnonzero(shown)
        order = order[np.argsort(-(distances[order] + rows[order, BIAS]), kind="stable")]
        rows = rows[order]
        # Haze would show the seams between the pieces of the ground.
        distances = distances[order] * (rows[:, BIAS] < GROUND_BIAS)
        colours = look.shade(rows[:, MATERIAL].astype(int), rows[:, NORMAL], distances)

        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        projections = self._projections @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        corners = rows[:, CORNERS].T.reshape(4, 3, -1) - eye[:, None]
        points = projections[:, None] @ corners + self._offsets[:, None]  # [view, corner, xyz, face]
        xy, z = points[:, :, :2], points[:, :, 2:]
        inside = (xy > -z).any(1) & (xy < self._sizes[:, None, :, None] * z).any(1) & (z > NEAR_M).any(1)
        view, face = np.nonzero(inside.all(1))
        outlines, fills = _outlines(points[view, :, :, face]), colours[face].tolist()

        if look is not self._look:
            self._look, self._backdrops = look, [cv2.applyColorMap(index, look.backdrop) for index in self._elevations]
        pictures, ends = [], np.searchsorted(view, np.arange(len(self._backdrops) + 1))
        for backdrop, first, last in zip(self._backdrops, ends, ends[1:], strict=False):
            canvas = backdrop.copy()
            style = repeat(cv2.LINE_8), repeat(SUBPIXEL_BITS)
            list(map(cv2.fillConvexPoly, repeat(canvas), outlines[first:last], fills[first:last], *style))
            shrink = 1 / OVERSAMPLING
            pictures.append(cv2.resize(canvas, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
        remaining = iter(pictures)
        return [lens.image([next(remaining) for _ in lens.views]) for lens in self._lenses]


def _outlines(points: Array) -> list[Array]:
    """Fixed-point outlines of faces with [N, 4, 3] homogeneous pixels, less what lies behind the near plane."""

    def pixels(points: Array) -> Array:
        scale = 2**SUBPIXEL_BITS / np.maximum(points[..., 2:], NEAR_M)
        fixed: Array = np.ascontiguousarray(np.rint(points[..., :2] * scale), np.int32)
        return fixed

    outlines = list(pixels(points))
    cut = np.unique(np.nonzero(points[..., 2] < NEAR_M)[0])
    start = points[cut]
    end = start[:, [1, 2, 3, 0]]
    starts_in, ends_in = start[..., 2:] >= NEAR_M, end[..., 2:] >= NEAR_M
    crosses = starts_in != ends_in
    crossing = start + (end - start) * (NEAR_M - start[..., 2:]) / np.where(crosses, (end - start)[..., 2:], 1)
    # An edge that lies wholly behind shrinks to the point where the outline left.
    crossing = np.where(crosses, crossing, (crossing * (starts_in & crosses)).sum(1, keepdims=True))
    edges = np.concatenate([np.where(starts_in, start, crossing), np.where(ends_in, end, crossing)], -1)
    for index, outline in zip(cut.tolist(), pixels(edges.reshape(-1, 8, 3)), strict=True):
        outlines[index] = outline
    return outlines
