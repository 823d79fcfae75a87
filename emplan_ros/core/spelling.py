"""Which name a misspelt one stands for. Launch files import this: use only the standard library."""

import difflib
import re
from collections.abc import Collection, Iterable

from emplan_ros.core.errors import InputError

_SHORT_FOR = {"lr": "learning_rate", "steps": "max_steps", "rpy": "roll_pitch_yaw_degrees", "xyz": "position"}


def suggestion(key: str, known: Collection[str]) -> str:
    """A sentence for a dotted key that is not known: the one that was meant, or those of its section."""
    meant = _probably_meant(key, known, likeness=0.6)
    return f"Did you mean {meant}?" if meant else f"There are: {', '.join(_names(_section(key, known), known))}."


def refuse_misspelt(given: Iterable[str], known: Collection[str], where: str) -> None:
    """For ROS, which drops an unknown name in silence. One that is unlike ours may be meant for others, and passes."""
    for name in given:
        if name not in known and (meant := _probably_meant(name, known, likeness=0.8)):
            raise InputError(f"{where} has no {name!r}. Did you mean {meant}?")


def _probably_meant(key: str, known: Collection[str], likeness: float) -> str | None:
    """The known dotted key that is closest to a misspelt or misplaced one."""
    section = _section(key, known)
    inside = [each for each in known if each.startswith(section)]
    # Later spellings win: a name in the key's own section before the same name in another.
    spellings = {each.rpartition(".")[2]: each for each in [*reversed(list(known)), *inside]}
    spellings |= {short: spellings[name] for short, name in _SHORT_FOR.items() if name in spellings}
    spellings |= {each.removeprefix(section): each for each in inside}
    name = key.removeprefix(section).lower()
    if "." in name and not difflib.get_close_matches(name, spellings, 1, likeness):  # then a section is misspelt
        name, spellings = name.partition(".")[0], {each: section + each for each in _names(section, known)}
    close = difflib.get_close_matches(name, spellings, 1, likeness)
    return spellings[close[0]] if close else None


def _names(section: str, known: Collection[str]) -> list[str]:
    """What stands directly in a section."""
    return list({each.removeprefix(section).partition(".")[0]: None for each in known if each.startswith(section)})


def _section(key: str, known: Collection[str]) -> str:
    """The longest beginning of a dotted key, with its dot, that known keys share."""
    beginnings = [key[: dot.end()] for dot in re.finditer(r"\.", key)]
    return max((each for each in beginnings if any(other.startswith(each) for other in known)), key=len, default="")
