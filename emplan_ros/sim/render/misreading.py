"""True class pictures, spoilt as a segmenter spoils them on real roads. Running one is too slow to record with."""

import cv2
import numpy as np

from emplan_ros.core.classes import COLOURS, Class
from emplan_ros.core.geometry import Array
from emplan_ros.sim.render.mounts import Mount
from emplan_ros.sim.render.noise import smooth_noise

_OTHER, _ROAD, _LINE = COLOURS[[Class.OTHER, Class.ROAD, Class.LINE], 1].tolist()


def misread(pictures: list[Array], mount: Mount, focal: float, random: np.random.Generator) -> list[Array]:
    """Pictures that follow each other closely, and so share most of their faults."""
    shape = pictures[0].shape[:2]
    rows, columns = np.indices(shape, np.float32)
    horizon, sideways = shape[0] / 3, columns / shape[1] * 2 - 1
    down = np.clip((rows - horizon) / (shape[0] - horizon), 0, 1)
    severity = random.uniform(0.15, 1)

    def noise(across: float, height: float) -> Array:
        return smooth_noise(random, shape, across, height)

    def patches(share: float, across: float, height: float) -> Array:
        """Soft blobs over very roughly this share of the picture."""
        return np.asarray(np.clip(1.5 * noise(across, height) - 1.5 * float(np.sqrt(-1.6 * np.log(share))) + 0.9, 0, 1))

    def often(chance: float, most: float) -> float:
        return float(random.uniform(0, most) * (random.random() < chance))

    # Hills, a wrong calibration and a load in the boot all tilt the picture.
    tilt = focal * np.radians(random.normal(0, 0.7) * np.cos(1.3 * sideways) + random.normal(0, 0.8) * sideways)
    wobble_x = columns + severity * 1.3 * noise(14, 8)
    wobble_y = (horizon + (rows - horizon) * random.uniform(0.94, 1.06) + tilt + severity * 0.6 * noise(16, 12)).astype(
        "f4"
    )
    paint = (random.random() > 0.25) * random.uniform(0.4, 1.5) * (1 - often(0.6, 1) * patches(0.4, 25, 10))
    paint *= np.clip(down * random.uniform(3, 12) - random.uniform(0, 1), 0, 1)
    edge_lines, false_lines = often(0.6, 1.5) * (1 - patches(0.3, 40, 20)), often(0.4, 0.7) * patches(0.05, 4, 1.5)
    pavement, spill = often(0.55, 1.0) * (1 - patches(0.3, 50, 30)), random.uniform(4, 28)
    false_road = often(0.3, 0.9) * patches(0.12, 25, 8) * np.clip(down * 8 + 0.15, 0, 1)
    holes = 1 - often(0.4, 0.8) * patches(0.08, 14, 5)
    near_horizon = np.exp(-(((rows - horizon + 0.5) / 3.5) ** 2))
    false_vehicles = often(0.8, 0.9) * patches(0.25, 7, 6) * near_horizon + often(0.12, 0.5) * patches(0.03, 12, 8)
    false_people = often(0.7, 0.9) * patches(0.12, 2.5, 12) * np.exp(-(((rows - horizon + 2) / 7) ** 2))
    sure = 1 - often(0.6, 0.6) * patches(0.35, 14, 10)
    blur, vehicle_gain, person_gain = random.uniform(0.4, 0.7 + 1.2 * severity), *random.uniform([0.8, 0.7], [1.5, 2.2])
    mistaken, bonnet = often(0.4, 0.5), random.dirichlet([0.4, 0.4, 0.15]) * (1 + 0.3 * noise(20, 6))[..., None]

    spoilt = []
    for picture in pictures:
        jolt = focal * np.radians(random.normal(0, 0.15))
        maps = wobble_x + 0.4 * severity * noise(8, 6), wobble_y + np.float32(jolt) + 0.25 * severity * noise(8, 6)
        red, green, blue = cv2.split(
            cv2.remap(picture, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype("f4")
        )
        road, line = np.clip((green - _OTHER) / (_ROAD - _OTHER), 0, 1), np.maximum(green - _ROAD, 0) / (_LINE - _ROAD)
        vehicle, person = (cv2.GaussianBlur(colour / 255, (0, 0), blur) for colour in (red, blue))
        open_ground = np.minimum(road + (red + blue) / 255, 1)
        line = (
            line * paint
            + false_lines * road
            + edge_lines * 4 * np.maximum(road - cv2.blur(open_ground, (3, 1)), 0) * (down > 0.1)
        )
        wider = cv2.blur(road, (int(spill) | 1, 1 + 2 * (spill > 14)))
        road = np.maximum(
            road * holes, np.maximum(pavement * np.minimum(3 * wider, 1) * np.minimum(4 * down, 1), false_road)
        )
        off_the_road = 1 - 0.8 * cv2.blur(road, (5, 3))
        road = np.minimum(
            cv2.GaussianBlur(road, (0, 0), 1.3 * blur, sigmaY=0.7 * blur) + vehicle + person, 1
        ) * np.minimum(8 * down + 0.5, 1)
        vehicle = np.minimum(
            (vehicle * vehicle_gain + mistaken * person).clip(max=1) * sure + false_vehicles * off_the_road, 1
        )
        person = np.minimum(
            (person * person_gain).clip(max=1) * (1 - mistaken) + false_people * off_the_road, 1 - vehicle
        )
        ground = (1 - vehicle - person) * np.minimum(road * (1 + line), 1)
        line = ground * np.minimum(line, 1)
        ground[mount.bonnet], vehicle[mount.bonnet] = bonnet[mount.bonnet, 1:].clip(0, 1).T
        line[mount.bonnet] = person[mount.bonnet] = 0
        green = _OTHER + ground * (_ROAD - _OTHER) + line * (_LINE - _ROAD)
        spoilt.append(cv2.convertScaleAbs(cv2.merge([255 * vehicle, green, 255 * person])) * mount.seen[..., None])
    return spoilt
