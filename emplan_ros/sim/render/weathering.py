"""The renderer's clean pictures, made as untidy as real ones, so that a segmenter fitted to them learns no colour."""

from dataclasses import replace

import cv2
import numpy as np

from emplan_ros.core.classes import Class
from emplan_ros.core.geometry import Array
from emplan_ros.sim.render.look import VARIANTS, Look, Material, look
from emplan_ros.sim.render.noise import fractal_noise, smooth_noise

_TEXTURE = 512  # pixels a side


def any_look(random: np.random.Generator) -> Look:
    """Roads from black to concrete, pavements that may match them, and the dull colours of real cars and clothes."""
    usual = look(int(random.integers(10**9)))
    palette = usual.palette.copy()

    def paint(material: Material, level: Array | float, tint: float) -> None:
        rows = slice(material, material + VARIANTS)
        palette[rows] = np.reshape(level, (-1, 1)) * np.exp(random.normal(0, tint, (VARIANTS, 3)))

    asphalt = random.uniform(65, 180)
    paint(Material.ASPHALT, asphalt, 0.03)
    paint(Material.PAVEMENT, asphalt * random.uniform(0.75, 1.35), random.choice([0.02, 0.02, 0.1]))
    paint(Material.KERB, asphalt * random.uniform(0.7, 1.6), 0.02)
    paint(Material.WHITE_LINE, asphalt + (260 - asphalt) * random.uniform(0.35, 1), 0.01)
    if random.random() < 0.75:
        palette[Material.YELLOW_LINE] = palette[Material.WHITE_LINE]
    for material, darkest, lightest in ((Material.PAINT, 15, 250), (Material.SHIRT, 10, 200), (Material.WALL, 50, 230)):
        if random.random() < 0.8:
            paint(material, random.uniform(darkest, lightest, VARIANTS), random.choice([0.04, 0.2]))
    paint(Material.GLASS, random.uniform(15, 110), 0.08)
    backdrop = usual.backdrop.copy()
    if random.random() < 0.6:  # a city, paved from house to house
        backdrop[:128] = (palette[Material.PAVEMENT] * (usual.ambient + usual.sun[2] * usual.sunlight)).clip(0, 255)
    return replace(usual, palette=palette.clip(0, 255), backdrop=backdrop)


def weather(image: Array, classes: Array, ground: Array, random: np.random.Generator) -> Array:
    """Texture, stains, shadows and foliage, as float32. `ground` is each pixel's place on the road's plane, or NaN."""
    shape, image = classes.shape, image.astype(np.float32)
    road, other = np.isin(classes, (Class.ROAD, Class.LINE)), classes == Class.OTHER
    below = np.isfinite(ground[..., 0])
    place = np.nan_to_num(ground).astype(np.float32)

    def on_ground(texture: Array, metres: float) -> Array:
        x, y = np.moveaxis(place * (_TEXTURE / metres) % _TEXTURE, -1, 0)
        return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    def stains(metres: float, roughness: float) -> Array:
        return on_ground(fractal_noise(random, (_TEXTURE, _TEXTURE), 64, roughness), metres)

    light = 1 + random.uniform(0.01, 0.12) * stains(random.uniform(10, 50), random.uniform(0.6, 1)) * road
    tracks = smooth_noise(random, (_TEXTURE, _TEXTURE), 120, 4)
    light += random.uniform(0, 0.06) * on_ground(tracks, 60) * road
    verge = random.uniform(0.01, 0.15) * stains(random.uniform(5, 25), 1.0)
    if random.random() < 0.35:
        joints = np.zeros((_TEXTURE, _TEXTURE), np.float32)
        joints[::16] = joints[:, ::16] = -random.uniform(0.15, 0.6)
        verge += on_ground(joints, random.uniform(10, 30))
    light += verge * (other & below)
    light += random.uniform(0.02, 0.2) * fractal_noise(random, shape, 32, random.uniform(0.6, 1)) * (other & ~below)
    light += random.uniform(0.03, 0.22) * smooth_noise(random, shape, 14, 5) * ~(road | other)
    if random.random() < 0.55:
        shade = np.clip(
            (stains(random.uniform(30, 120), random.uniform(0.4, 0.85)) - random.uniform(-0.5, 1)) * 6, 0, 1
        )
        light *= 1 - random.uniform(0.3, 0.75) * shade * (below & (road | other))
    image *= light[..., None]

    hedge = np.linspace(-0.3, random.uniform(0, 4), shape[0])[:, None]  # most leaves are above the horizon
    for _ in range(random.integers(3)):
        leaves = fractal_noise(random, shape, 8, random.uniform(0.8, 1.3))
        cover = (smooth_noise(random, shape, 70, 90) + 0.25 * leaves > random.uniform(0, 1) + hedge) & other
        colour = random.uniform(25, 120) * np.array([random.uniform(0.6, 1.2), 1, random.uniform(0.4, 0.9)])
        image[cover] = np.exp(0.5 * leaves[cover, None]) * colour
    return image


def photograph(image: Array, random: np.random.Generator) -> Array:
    """What some camera makes of a float32 scene, by day or by night, as uint8."""
    shape = image.shape[:2]
    if random.random() < 0.15:
        lit = np.exp(0.7 * smooth_noise(random, shape, 130, 70)) * random.uniform(0.3, 0.6)
        image = image * lit[..., None] * np.array([1, random.uniform(0.7, 1), random.uniform(0.4, 1.1)], np.float32)
    thirds = np.repeat(np.exp(random.normal(0, 0.12, 3)), -(-shape[1] // 3))[: shape[1], None]
    gain = (thirds * np.exp(random.normal(0.05, 0.2) + random.normal(0, 0.05, 3))).astype(np.float32)
    image = 255 * np.clip(image * gain / 255, 0, 1) ** random.uniform(0.65, 1.2)
    if random.random() < 0.15:
        image = np.repeat(image.mean(-1, keepdims=True), 3, -1)
    image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 0.9))
    image = image + random.uniform(0.5, 4) * random.standard_normal((*shape, 1), np.float32)
    packed = cv2.imencode(
        ".jpg", image.clip(1, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 98))]
    )
    return np.asarray(cv2.imdecode(packed[1], cv2.IMREAD_COLOR)).clip(min=1)
