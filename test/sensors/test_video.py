from contextlib import suppress
from functools import cache

import av
import cv2
import numpy as np
import pytest

from emplan_ros.core.errors import InputError
from emplan_ros.sensors.picture import Picture
from emplan_ros.sensors.video import VideoPicture, VideoStream
from test.sensors.encoding import X264, X265, encode

PERIOD_NS = 10**8
WALL = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 30, 3), np.uint8), (480, 96))
PAN = [WALL[:, 5 * number : 5 * number + 128] for number in range(50)]
STREAMS = {
    "h264": (X264, {}),
    "h264 whose numbers wrap at a key frame": (X264, {"g": "17"}),
    "h264 with scaling lists and slices": (X264, {"x264-params": "cqm4iy=" + ",".join(["9", "20"] * 8), "slices": "3"}),
    "h264 in the baseline profile": (X264, {"profile": "baseline"}),
    "h264 with B-frames": (X264, {"tune": None}),
    "h265": (X265, {}),
    "h265 with B-frames": (X265, {"tune": None}),
}


@cache
def packets_of(name):
    encoder, changes = STREAMS[name]
    return encode(PAN, encoder, **changes)


def decode(description, packets, stamp_of=lambda number: number * PERIOD_NS):
    stream, pictures = VideoStream(description), {}
    for number, data in packets:
        with suppress(InputError):
            pictures |= {stamp // PERIOD_NS: picture for stamp, picture in stream.decode(stamp_of(number), data)}
    return pictures


@pytest.mark.parametrize("name", STREAMS)
def test_a_whole_stream_gives_every_picture_under_its_own_stamp(name):
    pictures = decode(name, packets_of(name))
    assert list(pictures) == list(range(48 if "B-frames" in name else 50))
    assert all(np.abs(each.rgb().astype(int) - PAN[number]).mean() < 5 for number, each in pictures.items())


@pytest.mark.parametrize("name", STREAMS)
def test_whatever_is_lost_no_smeared_picture_comes_out_and_a_key_frame_mends_it(name):
    packets = packets_of(name)
    truth = decode(name, packets)
    for first in range(20):
        for count in (1, 2) if "B-frames" in name else (1, 2, 10, 16, 17):
            pictures = decode(name, packets[:first] + packets[first + count :])
            smeared = [number for number, each in pictures.items() if not np.array_equal(each.data, truth[number].data)]
            assert not smeared, (first, count)
            assert 47 in pictures or first + count > 34


@pytest.mark.parametrize("name", ["h264", "h265"])
def test_only_the_pictures_up_to_the_next_key_frame_are_missed(name):
    packets = packets_of(name)
    assert list(decode(name, packets[3:14] + packets[15:30])) == [10, 11, 12, 13, *range(20, 30)]


@pytest.mark.parametrize("name", ["h264", "h265"])
def test_a_frame_that_the_camera_dropped_before_the_encoder_costs_nothing_more(name):
    assert len(decode(name, packets_of(name), lambda number: (number + (number > 14)) * PERIOD_NS)) == 50


def test_parameters_in_their_own_message_and_a_repeated_packet_cost_nothing():
    packets = []
    for number, data in packets_of("h264"):
        cut = max(data.find(b"\0\0\1\x65"), 0)
        packets += [(number, data[:cut])] * bool(cut) + [(number, data[cut:])] * 2
    assert len(decode("h264", packets)) == 50


def test_a_packet_that_is_cut_short_or_is_no_video_gives_no_picture():
    packets, random = packets_of("h264"), np.random.default_rng(0)
    for damaged in (packets[4][1][: len(packets[4][1]) // 2], b"", random.bytes(9000)):
        assert list(decode("h264", [*packets[:4], (4, damaged), *packets[5:12]])) == [0, 1, 2, 3, 10, 11]


def test_a_stream_that_refreshes_without_key_frames_can_be_joined():
    assert 29 in decode("h264", encode(PAN[:30], **{"intra-refresh": "1"})[3:])


@pytest.mark.parametrize("description", ["av1", "vp9", "hevc;gray;bayer_rggb8;bayer_rggb8"])
def test_other_video_is_refused_by_name(description):
    with pytest.raises(InputError, match=description):
        VideoStream(description)


@pytest.mark.parametrize(("space", "tag"), [("ITU601", 2), ("ITU709", 1)])
@pytest.mark.parametrize("colour_range", [1, 2])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p"])
def test_colours_are_those_that_the_stream_declares_at_any_reduction(space, tag, colour_range, pixels):
    rgb = cv2.GaussianBlur(WALL[:90, :150], None, 3)
    frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
    frame = frame.reformat(format=pixels, dst_colorspace=space, dst_color_range=colour_range)
    frame.colorspace, frame.color_range = tag, colour_range
    window, grid = (slice(8, 90), slice(16, 150)), np.meshgrid(np.arange(-3, 9, dtype="f4"), np.arange(8, dtype="f4"))
    for reduction in (1, 2, 8):
        found, expected = (
            each.sample(reduction, window, grid) for each in (VideoPicture.from_frame(frame), Picture.from_array(rgb))
        )
        assert np.abs(found.astype(int) - expected).mean() < 2
        assert not found[:, :2].any()
