"""What a passenger may ask for, and the words that they may use for it."""

from enum import IntEnum
from functools import cache
from pathlib import Path

import msgspec


class Intent(IntEnum):
    NONE = 0  # navigation commands and small talk
    KEEP_LANE = 1
    LEFT = 2  # change to that lane
    RIGHT = 3
    OVERTAKE = 4  # pass slow vehicles
    HURRY = 5  # get on as fast as allowed
    SLOW = 6
    STOP = 7


def wordings(intent: Intent, split: str) -> tuple[str, ...]:
    """The ways to say it in the split "train", "val" or "test". No wording is in two splits."""
    return _wordings()[intent.name][split]


def intent_of(text: str) -> Intent | None:
    """The intent of a listed wording, whatever its case and end punctuation. A lookup: other text gives None."""
    return _intents().get(_plain(text))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")


@cache
def _wordings() -> dict[str, dict[str, tuple[str, ...]]]:
    listed = Path(__file__).with_suffix(".yaml").read_bytes()
    return msgspec.yaml.decode(listed, type=dict[str, dict[str, tuple[str, ...]]])


@cache
def _intents() -> dict[str, Intent]:
    return {
        _plain(text): Intent[name]
        for name, splits in _wordings().items()
        for texts in splits.values()
        for text in texts
    }
