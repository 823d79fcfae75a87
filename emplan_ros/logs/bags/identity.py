"""Recognising a bag that a checkpoint was trained on, though it was renamed, converted or cut since."""

import hashlib
import re
from typing import NamedTuple

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.reader import Bag

_WALL_CLOCK_NS = 10**18  # since 2001; simulators start at zero, so their times say nothing


class Identity(NamedTuple):
    name: str
    digest: str  # of the first frame
    start_ns: int
    end_ns: int

    def __str__(self) -> str:
        return f"{self.name} [{self.digest} {self.start_ns}..{self.end_ns}]"

    @staticmethod
    def of(bag: Bag, camera: str) -> "Identity":
        for _, _, image in bag.messages([camera]):
            digest = hashlib.sha256(str(stamp_ns(image)).encode() + image.data.tobytes()).hexdigest()[:12]
            return Identity(bag.name, digest, *bag.span_ns)
        return Identity(bag.name, "0", *bag.span_ns)  # its only frame lay on the cut

    @staticmethod
    def parse(text: str) -> "Identity | None":
        """The inverse of `str`; None for the name of a log that is no bag."""
        parts = re.fullmatch(r"(.*) \[(\w+) (\d+)\.\.(\d+)\]", text, re.DOTALL)
        return parts and Identity(parts[1], parts[2], int(parts[3]), int(parts[4]))

    def overlaps(self, other: "Identity", gap_ns: int = 0) -> bool:
        """Whether both were being recorded at one time, or within `gap_ns`, so that they may be of one drive."""
        return _WALL_CLOCK_NS < max(self.start_ns, other.start_ns) < min(self.end_ns, other.end_ns) + gap_ns
