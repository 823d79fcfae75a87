"""A small NAVSIM download with the devkit's results on it. It is shared: copy it before changing it."""

import atexit
import json
import pickle
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from emplan_ros.core.geometry import box_corners, to_local
from emplan_ros.logs.navsim.log import Log
from emplan_ros.logs.navsim.maps import load_map
from emplan_ros.logs.navsim.pickles import load_plain
from emplan_ros.scoring import Area

DRAWN_FRAMES = range(3, 12)  # every frame that can be a scene's current one
_COLOURS = [(0, 140, 255), (40, 40, 220), (220, 60, 200), (0, 220, 220)]  # BGR by Kind


@cache
def download():
    """The root folder, with logs and maps but no images."""
    root = Path(tempfile.mkdtemp(prefix="données navsim "))
    atexit.register(shutil.rmtree, root)
    for name in ("slice.tar.xz", "slice_v2.tar.xz"):
        with tarfile.open(Path(__file__).with_name(name)) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(root)
    return root


@cache
def download_with_images():
    """The same, with the three front images of every scene drawn from its map and boxes."""
    root = download() / "with images"
    for name in ("navsim_logs", "maps"):
        shutil.copytree(download() / name, root / name)
    for path in logs(root):
        log = Log(path)
        for frame in DRAWN_FRAMES:
            for name, image in zip(log.images(frame), _draw(log, frame, root), strict=True):
                file = root / "sensor_blobs/mini" / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
    return root


def logs(root):
    return sorted((root / "navsim_logs/mini").glob("*.pkl"))


def goldens(folder=None):
    """Each scene's row of scenes.json, joined with the devkit's results."""
    folder = folder or download()
    rows = json.loads((folder / "scenes.json").read_text())
    return [{**np.load(folder / "golden" / f"{row['token']}.npz"), **row} for row in rows]


def copy_of(root, target, count=1, split="mini"):
    """A download of its own with the first few logs."""
    (target / "navsim_logs" / split).mkdir(parents=True)
    shutil.copytree(root / "maps", target / "maps")
    for log in logs(root)[:count]:
        shutil.copy(log, target / "navsim_logs" / split)
        if (root / "sensor_blobs").exists():
            shutil.copytree(root / "sensor_blobs/mini" / log.stem, target / "sensor_blobs" / split / log.stem)
    return target


def two_stage_download(target, monkeypatch, dataset=None, splits=None):
    """A download of its own with navhard_two_stage, and a devkit that lists it. Every image is one blank picture."""
    dataset, splits = dataset or download(), splits or download() / "v2/splits"
    lists = target / "devkit/navsim/planning/script/config/common/train_test_split"
    (lists / "scene_filter").mkdir(parents=True)
    for folder in ("", "scene_filter"):
        shutil.copyfile(
            splits / "train_test_split" / folder / "two_stage.yaml", lists / folder / "navhard_two_stage.yaml"
        )
    for source in (dataset / "maps", dataset / "navsim_logs", splits / "navhard_two_stage"):
        shutil.copytree(source, target / source.name, copy_function=shutil.copyfile)
    for log in map(Log, logs(target)):
        for name in (*log.images(3), *log.images(4)):
            (target / "sensor_blobs/mini" / name).parent.mkdir(parents=True, exist_ok=True)
            (target / "sensor_blobs/mini" / name).symlink_to(target / "navhard_two_stage/sensor_blobs/placeholder.jpg")
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(target))
    monkeypatch.setenv("NAVSIM_DEVKIT_ROOT", str(target / "devkit"))
    monkeypatch.delenv("NUPLAN_MAPS_ROOT", raising=False)
    return target


def edit_log(path, change):
    frames = load_plain(path)
    for frame in frames:
        change(frame)
    path.write_bytes(pickle.dumps(frames))


def write_filter(path, **settings):
    path.write_text(json.dumps(settings))  # JSON is YAML
    return path


def _draw(log, frame, root):
    pose, boxes = log.poses[frame], log.boxes(frame)
    above = np.full((640, 640, 3), (60, 130, 70), np.uint8)  # 0.25 m cells around the car
    for area, rings in load_map(root / "maps", log.location(frame)).polygons(pose, ()).rings():
        pixels = [np.int32(ring * 4 + 320) for ring in rings]
        if Area.DRIVABLE in area:
            cv2.fillPoly(above, pixels, (90, 90, 90))
        else:
            cv2.polylines(above, pixels, True, (230, 230, 230))
    feet = box_corners(to_local(pose, boxes.poses), boxes.sizes)
    corners = np.concatenate([np.insert(feet, 2, z, axis=-1) for z in (-0.33, 1.3)], axis=1)
    for camera in log.cameras(frame):
        image = cv2.remap(above, _ground(camera), None, cv2.INTER_LINEAR, borderValue=(235, 200, 160))
        pixels, seen = camera.pixels(corners - camera.position)
        for index in np.argsort(-np.linalg.norm(feet.mean(1), axis=-1)):
            if seen[index].sum() > 2:
                hull = cv2.convexHull(np.int32(pixels[index, seen[index]] / 8))
                cv2.fillConvexPoly(image, hull, _COLOURS[boxes.kinds[index]])
        yield cv2.resize(image, (camera.width, camera.height))


@cache
def _ground(camera):
    """The cell of the view from above that every eighth pixel sees."""
    rays = camera.rays(np.stack(np.meshgrid(np.arange(3.5, 1920, 8), np.arange(3.5, 1080, 8)), -1))
    reach = (camera.position[2] + 0.33) / np.maximum(-rays[..., 2:], 1e-3)
    return np.float32((rays[..., :2] * reach + camera.position[:2]) * 4 + 320)
