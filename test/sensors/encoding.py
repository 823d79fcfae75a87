"""Video as vehicles' encoders make it."""

from fractions import Fraction

import av

# Without B-frames, as for a live stream, and with a key frame every ten.
X264 = ("libx264", {"tune": "zerolatency", "g": "10", "crf": "18", "sc_threshold": "0", "threads": "1"})
X265 = (
    "libx265",
    {"tune": "zerolatency", "crf": "18", "x265-params": "keyint=10:scenecut=0:repeat-headers=1:log-level=0:pools=none"},
)


def encode(pictures, encoder=X264, pixels="yuv420p", **changes):
    """(number of the picture, packet) in the order of sending. An option that is changed to None is left out."""
    codec = av.CodecContext.create(encoder[0], "w")
    codec.height, codec.width = pictures[0].shape[:2]
    codec.pix_fmt, codec.time_base = pixels, Fraction(1, 10)
    codec.options = {name: value for name, value in (encoder[1] | changes).items() if value is not None}
    packets = []
    for number, rgb in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(rgb.copy(), "rgb24")
        frame.pts = number
        packets += codec.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + codec.encode(None)]
