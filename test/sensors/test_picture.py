import array

import cv2
import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.strip import StripBuilder
from test.sensors.messages import RIG, SIZE, CompressedImage, compressed, image, photograph, pinhole

CAMERA = pinhole("camera", 10, width=650, height=486, focal=250.0)  # no multiple of 8
RGB = photograph(CAMERA)
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
PATTERNS = ["rggb", "bggr", "gbrg", "grbg"]


def mosaic(pattern):
    samples = np.empty_like(GREY)
    for index, colour in enumerate(pattern):
        row, column = divmod(index, 2)
        samples[row::2, column::2] = RGB[row::2, column::2, "rgb".index(colour)]
    return samples


def yuv422(luma_first):
    bt601 = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
    y, u, v = np.moveaxis(RGB @ bt601.T + [16, 128, 128], -1, 0)
    chroma = np.stack([u[:, ::2], v[:, ::2]], -1).reshape(y.shape)
    return np.stack([y, chroma] if luma_first else [chroma, y], -1).round().astype(np.uint8)


LAYOUTS = {
    "rgb": RGB,
    "bgr": RGB[..., ::-1],
    "rgba": np.dstack([RGB, GREY]),
    "bgra": np.dstack([RGB[..., ::-1], GREY]),
    "mono": GREY,
    **{f"bayer_{pattern}": mosaic(pattern) for pattern in PATTERNS},
}
RAW = {
    **{f"{name}8": samples for name, samples in LAYOUTS.items()},
    **{f"{name}16": samples.astype(np.uint16) * 256 + 128 for name, samples in LAYOUTS.items()},
    **dict.fromkeys(["uyvy", "yuv422"], yuv422(False)),
    **dict.fromkeys(["yuyv", "yuv422_yuy2"], yuv422(True)),
}
BUILDERS = [StripBuilder(RIG, size, [CAMERA]) for size in (SIZE, (1024, 256))]


def assert_same_strip(message, grey):
    for builder in BUILDERS:
        strip = builder.join([builder.part(0, Picture.from_message(message))])
        error = np.abs(strip.astype(int) - builder([np.dstack([GREY] * 3) if grey else RGB]))
        assert error.mean() < 0.7 and error.max() <= 6


@pytest.mark.parametrize("encoding", RAW)
@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (7, True), (6, False)])
def test_each_raw_encoding_gives_the_same_strip(encoding, padding, big_endian):
    assert_same_strip(image(RAW[encoding], encoding, padding=padding, big_endian=big_endian), "mono" in encoding)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("encoding", ["bgr8", "mono8", *(f"bayer_{pattern}8" for pattern in PATTERNS)])
def test_each_compressed_encoding_gives_the_same_strip(encoding, suffix):
    message = compressed(RAW[encoding], suffix, f"{encoding}; {suffix} compressed ")
    assert_same_strip(message, "mono" in encoding)


def test_the_stored_encoding_says_whether_a_bayer_cameras_jpeg_is_still_a_mosaic():
    assert_same_strip(compressed(RAW["bayer_rggb8"], ".jpg", "bayer_rggb8; jpeg compressed bayer_rggb8"), grey=False)
    stripes = np.resize(np.uint8([0, 255]), (64, 64))  # which as a mosaic would be strongly coloured
    rgb = Picture.from_message(compressed(stripes, ".jpg", "bayer_rggb8; jpeg compressed mono8")).rgb()
    assert np.abs(rgb.astype(int) - stripes[..., None]).max() < 20


@pytest.mark.parametrize("encoding", ["bgr16", "bgra8", "bayer_grbg16"])
def test_deep_and_transparent_png(encoding):
    assert_same_strip(compressed(RAW[encoding], ".png", f"{encoding}; png compressed"), grey=False)


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_scaled_decoding_is_the_box_filter(reduction):
    decoded = Picture.from_message(compressed(RAW["bgr8"])).rgb(reduction)
    assert np.abs(decoded.astype(int) - Picture.from_array(RGB).rgb(reduction)).mean() < 1


def test_rclpy_and_rosbags_containers():
    for wrap in (lambda data: array.array("B", data), lambda data: np.frombuffer(data, np.uint8)):
        for message in (image(RGB), compressed(RAW["bgr8"])):
            message.data = wrap(message.data)
            assert_same_strip(message, grey=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"encoding": "32FC1"}, "unknown encoding '32FC1'"),
        ({"encoding": "rgba8"}, "are no 650x486 rgba8"),
        ({"data": bytes(10)}, "10 bytes"),
        ({"height": 0, "data": b""}, "0 bytes"),
        ({"format": "h264", "data": bytes(99)}, "neither JPEG nor PNG"),
        ({"format": "jpeg", "data": b""}, "neither JPEG nor PNG"),
        ({"format": "jpeg", "data": b"\xff\xd8\xff"}, "cannot be decoded"),
    ],
)
def test_malformed_images_are_refused_without_decoding(changes, cause):
    message = CompressedImage() if "format" in changes else image(RGB)
    vars(message).update(changes)
    with pytest.raises(InputError, match=cause):
        Picture.from_message(message)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_file_that_lost_bytes_is_never_shown_as_a_picture(suffix):
    data = compressed(RGB, suffix).data
    for damaged in (data[: len(data) // 2], data[:9000] + data[12000:]):
        with pytest.raises(InputError, match="cannot be decoded"):
            Picture.from_file_bytes(damaged).rgb(8)


def test_a_usb_cameras_padding_is_no_damage():
    data = compressed(RGB).data
    for padded in (data + bytes(300), data[:-2] + bytes(9) + data[-2:]):
        assert np.array_equal(Picture.from_file_bytes(padded).rgb(), Picture.from_file_bytes(data).rgb())


@pytest.mark.parametrize("encoding", [name for name in RAW if name not in ("uyvy", "yuyv")])
def test_agrees_with_cv_bridge(encoding):
    if int(np.__version__.split(".")[0]) > 1:
        pytest.skip("cv_bridge's releases are built for NumPy 1")
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    message = image(RAW[encoding], encoding)
    try:
        theirs = bridge.imgmsg_to_cv2(message, "rgb8")
    except TypeError:
        pytest.skip(f"this cv_bridge does not convert {encoding}")
    assert np.abs(Picture.from_message(message).rgb().astype(int) - theirs).max() <= 1


def test_twelve_bits_in_sixteen_are_refused():
    with pytest.raises(InputError, match="full range"):
        Picture.from_message(image(RGB.astype(np.uint16) * 16, "rgb16"))
