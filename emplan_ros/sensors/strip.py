"""The strip that the policy sees, from the pictures of any calibrated cameras."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from emplan_ros.core.camera import Camera
from emplan_ros.core.errors import InputError
from emplan_ros.core.faults import Code, Fault, FaultError
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.sensors.coverage import measure_coverage
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.table import Warp, build_table, strip_rays

if TYPE_CHECKING:
    from torch import Tensor

    from emplan_ros.sensors.nvjpeg import TensorWarp

Pixels: TypeAlias = "Array | Tensor"
_WORTH_A_THREAD = 300_000  # pixels; a smaller picture is done before a thread would have woken


class FrameError(FaultError):
    """A picture that cannot be used. Its fault's source is the camera."""


class StripPart:
    """One picture's part of the strip: made in the background after `start`, or else by whoever needs it."""

    def __init__(self, camera: Camera, picture: Picture, warp: Warp, on_gpu: "TensorWarp | None") -> None:
        self.camera, self.picture, self.warp, self.on_gpu = camera, picture, warp, on_gpu
        self._future: Future[Pixels] | None = None

    def start(self) -> None:
        if self._future is None and self.picture.width * self.picture.height >= _WORTH_A_THREAD:
            # The GPU takes one call at a time. What queues behind it is decoded together when the set is joined.
            self._future = _pool(os.getpid(), 1 if self.on_gpu else 4).submit(self._make)

    def cancel(self) -> bool:
        """Leave the work until someone needs it. False if it has begun."""
        return self._future is None or self._future.cancel()

    def pixels(self) -> Pixels:
        try:
            return self._make() if self._future is None or self._future.cancel() else self._future.result()
        except InputError as error:
            raise FrameError(Fault(Code.UNDECODABLE, self.camera.name, str(error))) from None

    def _make(self) -> Pixels:
        made, warp = _make_on_gpu([self]), self.warp
        return made[self] if made else self.picture.sample(warp.reduction, warp.window, warp.maps)


class StripBuilder:
    """Reprojects `cameras` into the view of `rig`, `size` = (width, height). Build it once: the table takes a while.

    `road_z` is the height of the road in the cameras' ego frame. On a CUDA `device` JPEGs give a tensor there.
    """

    def __init__(
        self, rig: Rig, size: tuple[int, int], cameras: Sequence[Camera], device: str = "cpu", road_z: float = 0.0
    ) -> None:
        self.size, self.cameras, self.road_z = size, tuple(cameras), road_z
        self.warps, owners = build_table(rig, size, self.cameras, road_z)
        self.coverage = measure_coverage(rig, self.cameras, *strip_rays(rig, size), owners, road_z)
        self.mounted_rig = _as_mounted(rig, self.cameras, road_z)  # the rig to draw on the strip with
        self._on_gpu: dict[int, TensorWarp] = {}
        if device.startswith("cuda"):
            from emplan_ros.sensors import nvjpeg

            if decode := nvjpeg.find_decoder(device):
                self._on_gpu = {index: nvjpeg.TensorWarp(warp, decode, device) for index, warp in self.warps.items()}

    def __call__(self, images: Sequence[Array | bytes]) -> Pixels:
        """The uint8 [height, width, 3] RGB strip, from an RGB array or the bytes of a JPEG or PNG for each camera."""
        parts = [self.part(index, images[index]) for index in self.warps]
        for part in parts[:-1]:
            if not part.on_gpu:
                part.start()
        return self.join(parts)

    def part(self, index: int, image: Picture | Array | bytes) -> StripPart:
        """The work that camera `index`, one of `warps`, brings. Nothing is decoded yet."""
        camera, warp = self.cameras[index], self.warps[index]
        try:
            if not isinstance(image, Picture):
                image = Picture.from_array(image) if isinstance(image, np.ndarray) else Picture.from_file_bytes(image)
        except InputError as error:
            raise FrameError(Fault(Code.UNDECODABLE, camera.name, str(error))) from None
        if (image.width, image.height) != (camera.width, camera.height):
            text = (
                f"the image is {image.width}x{image.height} but its calibration is for {camera.width}x{camera.height}; "
                "calibrate at this size, or set binning and roi in the CameraInfo"
            )
            raise FrameError(Fault(Code.CALIBRATION, camera.name, text))
        on_gpu = self._on_gpu.get(index) if (image.codec, image.layout) == ("jpeg", "rgb") else None
        return StripPart(camera, image, warp, on_gpu)

    def join(self, parts: Sequence[StripPart]) -> Pixels:
        made = _make_on_gpu([part for part in parts if part.on_gpu and part.cancel()])
        # The last to start is the likeliest to be still queued, and then this thread does it instead of waiting.
        pieces: list[Any] = [made[part] if part in made else part.pixels() for part in reversed(parts)]
        shape = (self.size[1], self.size[0], 3)
        tensor = next((piece for piece in pieces if not isinstance(piece, np.ndarray)), None)
        strip: Any = np.zeros(shape, np.uint8) if tensor is None else tensor.new_zeros(shape)
        for part, piece in zip(reversed(parts), pieces, strict=True):
            if tensor is not None and isinstance(piece, np.ndarray):
                piece = tensor.new_tensor(piece)
            columns = strip[:, part.warp.columns]
            columns |= piece  # each is black outside its own pixels
        joined: Pixels = strip
        return joined


def _as_mounted(rig: Rig, cameras: Sequence[Camera], road_z: float) -> Rig:
    """Reprojection turns a vehicle's cameras to the rig's view, but cannot move them."""

    def moved(view: Camera) -> Camera:
        source = max(cameras, key=lambda camera: float(camera.ego_from_optical[:, 2] @ view.ego_from_optical[:, 2]))
        height = view.position[2] - rig.road_z + road_z if rig.match_height else source.position[2]
        return replace(view, position=(*source.position[:2], height))

    return Rig(tuple(replace(panel, camera=moved(panel.camera)) for panel in rig.panels), road_z)


def _make_on_gpu(parts: Sequence[StripPart]) -> "dict[StripPart, Tensor]":
    """All of the parts, which are all for the GPU, or none."""
    jobs = [(part.on_gpu, part.picture) for part in parts if part.on_gpu]
    return dict(zip(parts, jobs[0][0].together(jobs), strict=False)) if jobs else {}


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, threads), "decode")
