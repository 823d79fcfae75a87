import sys

import numpy as np
import pytest
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.sensors import nvjpeg
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.strip import StripBuilder
from test.sensors.messages import RIG, SIZE, compressed, photograph, pinhole

CAMERAS = [pinhole(str(yaw), yaw, 810, 603, 650.0) for yaw in (50, 0, -50)]
PICTURES = [photograph(camera) for camera in CAMERAS]
FILES = [compressed(picture[..., ::-1]).data for picture in PICTURES]


def decode_on_cpu(files):
    return [torch.from_numpy(Picture.from_file_bytes(file.numpy()).rgb()).permute(2, 0, 1) for file in files]


def builder_with(decode, monkeypatch):
    warp = nvjpeg.TensorWarp
    monkeypatch.setattr(nvjpeg, "find_decoder", lambda device: decode)
    monkeypatch.setattr(nvjpeg, "TensorWarp", lambda table, decode, device: warp(table, decode, "cpu"))
    return StripBuilder(RIG, SIZE, CAMERAS, "cuda")


@pytest.mark.parametrize("size", [SIZE, (1024, 256)])
def test_the_tensor_warp_equals_opencvs(size):
    file = compressed(np.random.default_rng(0).integers(0, 256, (603, 810, 3), np.uint8)).data
    picture = Picture.from_file_bytes(file)
    builder = StripBuilder(RIG, size, CAMERAS)
    for index, warp in builder.warps.items():
        expected = builder.part(index, picture.rgb()).pixels().astype(int)
        (part,) = nvjpeg.TensorWarp.together([(nvjpeg.TensorWarp(warp, decode_on_cpu, "cpu"), picture)])
        error = np.abs(part.numpy() - expected)
        assert error.mean() < 0.5 and np.percentile(error, 95) <= 1


def test_jpegs_are_decoded_in_one_call_and_join_raw_cameras_in_one_tensor(monkeypatch):
    calls = []
    builder = builder_with(lambda files: calls.append(len(files)) or decode_on_cpu(files), monkeypatch)
    strip = builder([FILES[0], PICTURES[1], FILES[2]])
    assert strip.dtype == torch.uint8 and np.abs(strip.numpy().astype(int) - builder(PICTURES)).max() <= 3
    assert calls == [2]


def test_damage_that_the_gpu_passes_is_refused_as_on_the_cpu(monkeypatch):
    lenient = builder_with(
        lambda files: decode_on_cpu([torch.tensor(list(FILES[0]), dtype=torch.uint8)] * len(files)), monkeypatch
    )
    file = np.frombuffer(FILES[1], np.uint8)
    for damaged in (file[:-500], np.delete(file, slice(len(file) // 3, len(file) // 2))):
        with pytest.raises(InputError, match=r"^0: the image cannot be decoded"):
            lenient([FILES[0], damaged.tobytes(), FILES[2]])


def test_a_frame_that_nvjpeg_refuses_is_decoded_on_the_cpu_and_counted(monkeypatch, caplog):
    def refuse(files):
        raise RuntimeError("Unknown chroma subsampling")

    assert np.array_equal(builder_with(refuse, monkeypatch)(FILES), StripBuilder(RIG, SIZE, CAMERAS)(FILES))
    assert caplog.text.count("Unknown chroma") == 1
    monkeypatch.setattr(nvjpeg, "find_decoder", lambda device: refuse)
    assert "times, as nvJPEG failed (Unknown chroma subsampling)" in nvjpeg.describe("cuda")


def test_without_nvjpeg_a_cuda_device_decodes_on_the_cpu_and_says_why(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    assert "torchvision is not installed" in nvjpeg.describe("cuda:9") and "decoded on the CPU" in caplog.text
    assert np.array_equal(StripBuilder(RIG, SIZE, CAMERAS, "cuda:9")(FILES), StripBuilder(RIG, SIZE, CAMERAS)(FILES))


def test_torchvisions_decoder_is_called_as_it_expects():
    pytest.importorskip("torchvision")
    file = torch.frombuffer(bytearray(FILES[0]), dtype=torch.uint8)
    assert (nvjpeg.find_decoder("cpu")([file])[0].int() - decode_on_cpu([file])[0]).abs().max() <= 3


@pytest.mark.cuda
@pytest.mark.parametrize("size", [SIZE, (1024, 256)])
def test_nvjpeg_gives_the_cpus_strip(size):
    pytest.importorskip("torchvision")
    builder, expected = StripBuilder(RIG, size, CAMERAS, "cuda"), StripBuilder(RIG, size, CAMERAS)(FILES).astype(int)
    for strip in [builder(FILES) for _ in range(20)]:
        error = np.abs(strip.cpu().numpy() - expected)
        assert strip.is_cuda and error.mean() < 1 and error.max() <= 8
