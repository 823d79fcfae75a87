"""A calibrated camera: where it sits, and which ray each pixel sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from emplan_ros.core.geometry import Array


@dataclass(frozen=True)
class Camera:
    """The optical frame has x right, y down and z forward. Pixel centres lie at whole coordinates.

    `distortion` is OpenCV's: (k1, k2, p1, p2[, k3[, k4, k5, k6]]) for a pinhole, (k1, k2, k3, k4) for a fisheye.
    """

    name: str
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    rotation: tuple[float, ...]  # ego from optical, 3x3 by rows
    position: tuple[float, ...]  # in the ego frame
    distortion: tuple[float, ...] = ()
    model: Literal["pinhole", "fisheye"] = "pinhole"

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def ego_from_optical(self) -> Array:
        return np.reshape(self.rotation, (3, 3))

    def pixels(self, rays: Array) -> tuple[Array, Array]:
        """Where [..., 3] directions in the ego frame land: [..., 2] pixels, and whether the camera sees them."""
        x, y, z = np.moveaxis(rays @ self.ego_from_optical, -1, 0)
        angle = np.arctan2(np.hypot(x, y), z)
        in_lens = angle < self._valid_angle
        radius = self._radius(np.where(in_lens, angle, 0))
        scale = radius / np.maximum(np.hypot(x, y), 1e-12)
        u, v = x * scale, y * scale
        if self.model == "pinhole":
            p1, p2 = self._coefficients()[2:4]
            x, y = (np.where(in_lens, axis, 0) / np.where(in_lens, z, 1) for axis in (x, y))
            u = u + 2 * p1 * x * y + p2 * (3 * x * x + y * y)
            v = v + 2 * p2 * x * y + p1 * (x * x + 3 * y * y)
        pixels = np.stack([self.fx * u + self.cx, self.fy * v + self.cy], axis=-1)
        in_image = ((pixels >= -0.5) & (pixels <= [self.width - 0.5, self.height - 0.5])).all(-1)
        return pixels, in_lens & in_image

    def rays(self, pixels: Array) -> Array:
        """The [..., 3] unit directions, in the ego frame, that [..., 2] pixels see."""
        u, v = np.moveaxis((pixels - [self.cx, self.cy]) / [self.fx, self.fy], -1, 0)
        if self.model == "pinhole" and any(self.distortion):
            criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-9)
            points = np.stack([u, v], -1).reshape(-1, 1, 2)
            points = cv2.undistortImagePoints(points, np.eye(3), self._coefficients(), None, criteria)
            u, v = np.moveaxis(points.reshape(pixels.shape), -1, 0)
        radius = np.hypot(u, v)
        if self.model == "fisheye":
            angles = np.linspace(0, self._valid_angle, 8192)
            angle = np.interp(radius, self._radius(angles), angles)
        else:
            angle = np.arctan(radius)
        scale = np.sin(angle) / np.maximum(radius, 1e-12)
        rays: Array = np.stack([u * scale, v * scale, np.cos(angle)], -1) @ self.ego_from_optical.T
        return rays

    def _coefficients(self) -> Array:
        return np.pad(np.array(self.distortion, float), (0, 8 - len(self.distortion)))

    def _radius(self, angle: Array) -> Array:
        """Distance from the principal point, in focal lengths, of a ray `angle` off the axis."""
        k, polynomial = self._coefficients(), np.polynomial.polynomial.polyval
        if self.model == "fisheye":
            return np.asarray(angle * polynomial(angle**2, [1, *k[:4]]))
        r = np.tan(angle)
        return np.asarray(r * polynomial(r**2, [1, k[0], k[1], k[4]]) / polynomial(r**2, [1, *k[5:]]))

    @cached_property
    def _valid_angle(self) -> float:
        """Beyond this angle the distortion polynomial folds rays back into the image."""
        angles = np.radians(np.arange(0, 179 if self.model == "fisheye" else 89, 0.05))
        folds = np.flatnonzero(np.diff(self._radius(angles)) <= 0)
        return float(angles[folds[0] if len(folds) else -1])


def level_rotation(yaw: float) -> tuple[float, ...]:
    """`Camera.rotation` of a level camera that looks `yaw` radians to the left."""
    cos, sin = float(np.cos(yaw)), float(np.sin(yaw))
    return (sin, 0.0, cos, -cos, 0.0, sin, 0.0, -1.0, 0.0)
