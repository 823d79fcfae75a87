"""Recognising a bag that a checkpoint was trained on, though it was renamed, converted or cut since."""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from emplan_ros.core.stamps import stamp_ns
from emplan_ros.logs.bags.reader import Bag

_WALL_CLOCK_NS = 10**18  # since 2001; simulators start at zero, so their times say nothing
_SAME_DRIVE_NS = 5 * 10**9  # between the parts of a split recording, which a shell's `*.bag` names one by one


class Identity(NamedTuple):
    name: str
    digest: str  # of the first frame
    start_ns: int
    end_ns: int
    simulated: bool = False  # although it was recorded by the wall clock

    def __str__(self) -> str:
        return f"{self.name} [{self.digest} {self.start_ns}..{self.end_ns}{' simulated' if self.simulated else ''}]"

    @property
    def is_real(self) -> bool:
        return not self.simulated and self.start_ns > _WALL_CLOCK_NS

    @staticmethod
    def of(bag: Bag, camera: str) -> "Identity":
        for _, _, image in bag.messages([camera]):
            digest = hashlib.sha256(str(stamp_ns(image)).encode() + image.data.tobytes()).hexdigest()[:12]
            simulated = stamp_ns(image) < _WALL_CLOCK_NS or camera.startswith(("/sim/", "/carla/"))
            return Identity(bag.name, digest, *bag.span_ns, simulated and bag.span_ns[0] > _WALL_CLOCK_NS)
        return Identity(bag.name, "0", *bag.span_ns)  # its only frame lay on the cut

    @staticmethod
    def parse(text: str) -> "Identity | None":
        """The inverse of `str`; None for the name of a log that is no bag."""
        parts = re.fullmatch(r"(.*) \[(\w+) (\d+)\.\.(\d+)( simulated)?\]", text, re.DOTALL)
        return parts and Identity(parts[1], parts[2], int(parts[3]), int(parts[4]), bool(parts[5]))

    def overlaps(self, other: "Identity", gap_ns: int = 0) -> bool:
        """Whether both were being recorded at one time, or within `gap_ns`, so that they may be of one drive."""
        return _WALL_CLOCK_NS < max(self.start_ns, other.start_ns) < min(self.end_ns, other.end_ns) + gap_ns

    def continues(self, other: "Identity") -> bool:
        """Whether it begins about where the other ends, as the next part of a split recording does."""
        return self.overlaps(other, _SAME_DRIVE_NS) and self.start_ns > max(other.start_ns, other.end_ns - 10**9)


def group_into_drives(bags: Iterable[Identity], fleet: bool = False) -> dict[Identity, str]:
    """For each bag, the digest of the first bag of its drive.

    Bags of the same time may be cuts of one recording. In a `fleet` they are taken for those of different vehicles.
    """
    drives: dict[Identity, str] = {}
    for bag in sorted(bags, key=lambda each: each.start_ns):
        # A bag and its first part have one digest.
        earlier = (
            other
            for other in reversed(drives)
            if other.digest == bag.digest or (bag.continues(other) if fleet else bag.overlaps(other, _SAME_DRIVE_NS))
        )
        drives[bag] = next((drives[other] for other in earlier), bag.digest)
    return drives
