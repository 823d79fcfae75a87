"""The little of an H.264 stream's headers that shows a lost packet. FFmpeg hides one, and smears the picture."""

import re
from collections.abc import Iterator

_START = re.compile(b"\0\0\1(?=.)", re.DOTALL)
_SLICE, _KEY_SLICE, _SEQUENCE_PARAMETERS = 1, 5, 7
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class FrameCounter:
    """Follows `frame_num`, which starts at each key frame and counts the pictures that others depend on."""

    def __init__(self) -> None:
        self.number: int | None = None  # of the newest picture that others depend on
        self._width = 0  # of the field, in bits; zero until the sequence parameters have come

    def follows(self, packet: bytes) -> bool:
        """Take the next packet. False if one that it depends on is missing."""
        for start in _START.finditer(packet):
            header = packet[start.end()]
            kind, depended_on = header & 0x1F, header >> 5
            if kind == _SEQUENCE_PARAMETERS:
                self._width = _width_of_frame_num(_bits(packet, start.end() + 1, 512))
            elif kind in (_SLICE, _KEY_SLICE) and self._width:
                bits = _bits(packet, start.end() + 1, 16)
                first_block, _, _ = _unsigned(bits), _unsigned(bits), _unsigned(bits)
                number, before = _fixed(bits, self._width), self.number
                if depended_on:
                    self.number = number
                if kind == _KEY_SLICE or before is None or (first_block and number == before):
                    return True
                return not first_block and number == (before + 1) % 2**self._width
        return True


def _width_of_frame_num(bits: Iterator[int]) -> int:
    """Section 7.3.2.1.1 of the standard."""
    profile, _, _ = _fixed(bits, 8), _fixed(bits, 16), _unsigned(bits)
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        full_chroma = _unsigned(bits) == 3
        _fixed(bits, int(full_chroma)), _unsigned(bits), _unsigned(bits), _fixed(bits, 1)
        if _fixed(bits, 1):
            for index in range(12 if full_chroma else 8):
                if _fixed(bits, 1):
                    _skip_scaling_list(bits, 16 if index < 6 else 64)
    return min(_unsigned(bits) + 4, 16)


def _skip_scaling_list(bits: Iterator[int], size: int) -> None:
    scale = 8
    for _ in range(size):
        code = _unsigned(bits)
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return


def _bits(packet: bytes, start: int, size: int) -> Iterator[int]:
    payload = packet[start : start + size].replace(b"\0\0\3", b"\0\0")
    return (byte >> shift & 1 for byte in payload for shift in range(7, -1, -1))


def _fixed(bits: Iterator[int], count: int) -> int:
    value = 0
    for _ in range(count):
        value = 2 * value + next(bits, 1)  # a header that is cut short is left for the decoder to refuse
    return value


def _unsigned(bits: Iterator[int]) -> int:
    """An exponential Golomb code."""
    zeros = 0
    while not next(bits, 1):
        zeros += 1
    return (1 << zeros) - 1 + _fixed(bits, zeros)
