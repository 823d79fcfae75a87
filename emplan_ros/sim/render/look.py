"""Materials, and the light and colours that a seed gives them."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.geometry import Array

VARIANTS = 16  # colours of one material, for things that should not all look alike


class Material(IntEnum):
    """Each is the first of its `VARIANTS` rows in a palette. Those from `BRAKE_LIGHT` on give their own light."""

    ASPHALT, PAVEMENT, KERB, WHITE_LINE, YELLOW_LINE, SHADOW = range(0, 6 * VARIANTS, VARIANTS)
    WALL, WINDOW, LEAVES, BARK, METAL, BLACK = range(6 * VARIANTS, 12 * VARIANTS, VARIANTS)
    GLASS, HEADLIGHT, TAIL_LIGHT, SKIN, PAINT, SHIRT, TROUSERS, EGO = range(12 * VARIANTS, 20 * VARIANTS, VARIANTS)
    BRAKE_LIGHT, RED, YELLOW, GREEN, PLAN = range(20 * VARIANTS, 25 * VARIANTS, VARIANTS)
    BEACON, HAZARD, REFLECTIVE = range(25 * VARIANTS, 28 * VARIANTS, VARIANTS)


# RGB in full light. No wall, tree or garment has the colour of a traffic light.
_COLOURS = {
    Material.ASPHALT: "64666b",
    Material.PAVEMENT: "b3aea4",
    Material.KERB: "dcd9d2",
    Material.WHITE_LINE: "f4f4f0",
    Material.YELLOW_LINE: "e6c14e",
    Material.SHADOW: "26272b",
    Material.WALL: "e3d7c1 b98a72 d9d9d6 9fa8b0 c9b08c 8f7468 eee6d8 a9b5ad c7a595 7f8894",
    Material.WINDOW: "4a6076 3c4a5a 62809a 55626b",
    Material.LEAVES: "5a7d42 4b6e3c 6d8848",
    Material.BARK: "5c4836",
    Material.METAL: "70757a",
    Material.BLACK: "17181a",
    Material.GLASS: "25313d",
    Material.HEADLIGHT: "fffbe6",
    Material.TAIL_LIGHT: "7a1c1c",
    Material.SKIN: "e8bd9a b5825c 7a5238",
    Material.PAINT: "f2f2f2 c2c6cb 2b2e35 2f5fb0 9c2f2f dcc9a0 7d9cc0 d9822b 3d6b5a 8a8f96",
    Material.SHIRT: "2f6fe0 f08a24 f5f5f5 b043c4 23b0d6 d9468f",
    Material.TROUSERS: "1d2a55 15151a 3b2a1e 27457d",
    Material.EGO: "ffffff",
    Material.BRAKE_LIGHT: "f0501e",
    Material.RED: "ff1432",
    Material.YELLOW: "ffd000",
    Material.GREEN: "00ff96",
    Material.PLAN: "1e96dc",
    Material.BEACON: "1428ff",
    Material.HAZARD: "ff8c00",
    Material.REFLECTIVE: "dcf028",
}
_CHOICES = np.array([len(_COLOURS[material].split()) for material in Material])
_RGB = np.array([list(bytes.fromhex(code)) for material in Material for code in _COLOURS[material].split()], float)


@dataclass(frozen=True)
class Look:
    palette: Array  # [material + variant, 3]
    sun: Array  # direction towards it, in the map frame
    sunlight: Array  # RGB factors
    ambient: Array
    haze: Array  # RGB at the horizon
    visibility_m: float
    backdrop: Array  # uint8 [256, 1, 3] by `elevation_index`: land, horizon, sky

    def shade(self, materials: Array, normals: Array, distances: Array) -> Array:
        """[N, 3] RGB of faces."""
        paint = self.palette[materials]
        lit = paint * (self.ambient + np.maximum(normals @ self.sun, 0)[:, None] * self.sunlight)
        lit += (self.haze - lit) * (distances / (distances + self.visibility_m))[:, None]
        return np.where((materials >= Material.BRAKE_LIGHT.value)[:, None], paint, lit)


def _class_look() -> Look:
    """Its materials are the classes, and nothing shades them."""
    backdrop = np.tile(COLOURS[Class.OTHER], (256, 1, 1))
    return Look(COLOURS.astype(float), np.zeros(3), np.zeros(3), np.ones(3), np.zeros(3), np.inf, backdrop)


CLASS_LOOK = _class_look()


def elevation_index(rays: Array) -> Array:
    """The row of `Look.backdrop` that [..., 3] directions see. Rows are densest at the horizon."""
    sine = rays[..., 2] / np.linalg.norm(rays, axis=-1)
    index: Array = np.minimum(128 + 128 * np.sign(sine) * np.sqrt(np.abs(sine)), 255).astype(np.uint8)
    return index


@lru_cache(maxsize=4)
def look(seed: int) -> Look:
    """Anything from a clear noon to a grey day or a low, warm sun."""
    random = np.random.default_rng(seed)
    cloud, warmth, azimuth, height, exposure, dryness, clearness = random.random(7)
    cloud, warmth = cloud**2, warmth**2 * (1 - cloud**2)
    exposure, elevation = 0.88 + 0.25 * exposure, 0.5 + 0.6 * height * (1 - warmth)
    picks = (np.cumsum(_CHOICES) - _CHOICES)[:, None] + random.integers(
        _CHOICES[:, None], size=(len(Material), VARIANTS)
    )
    palette = _RGB[picks.ravel()]
    surfaces = palette[: Material.BRAKE_LIGHT]
    surfaces *= random.uniform(0.87, 1.13, (len(surfaces), 1)) * random.uniform(0.98, 1.02, surfaces.shape)

    def mix(first: "Array | tuple[float, ...]", second: "Array | tuple[float, ...]", share: float) -> Array:
        return np.multiply(first, 1 - share) + np.multiply(second, share)

    sunlight = exposure * (0.5 - 0.35 * cloud) * mix((1, 1, 0.95), (1.25, 0.95, 0.6), warmth)
    ambient = exposure * (0.62 + 0.15 * cloud) * np.array([0.97, 1.0, 1.06])
    haze = exposure * mix(mix((205, 222, 236), (240, 212, 180), warmth), (200, 204, 208), cloud)
    zenith = exposure * mix((58, 120, 210), (135, 145, 160), cloud)
    land = mix((104, 138, 76), (150, 146, 96), dryness) * (ambient + np.sin(elevation) * sunlight)
    stops = np.stack([land, land, mix(land, haze, 0.5), haze, haze, zenith])
    backdrop = np.stack([np.interp(np.arange(256), [0, 95, 127, 128, 140, 220], rgb) for rgb in stops.T], -1)
    heading = 2 * np.pi * azimuth
    sun = np.array([np.cos(heading) * np.cos(elevation), np.sin(heading) * np.cos(elevation), np.sin(elevation)])
    visibility_m = 250 + 350 * clearness
    return Look(palette, sun, sunlight, ambient, haze, visibility_m, backdrop.clip(0, 255).astype(np.uint8)[:, None])
