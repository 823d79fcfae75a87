"""Settings that people type: recipes, calibration files, scene filters and nodes' parameters."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from emplan_ros.core.errors import InputError

Settings = TypeVar("Settings")

_SHORT_FOR = {"lr": "learning_rate", "steps": "max_steps", "rpy": "roll_pitch_yaw_degrees", "xyz": "position"}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as (dotted key, value)."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def require_known(settings: Mapping[str, Any], defaults: Mapping[str, Any], where: str) -> None:
    """Refuse a key of nested `settings` that `defaults` lacks, and suggest the one that was meant."""
    known = [key for key, _ in flatten(defaults)]
    for key, _ in flatten(settings):
        # A value in place of a section, or the reverse, is left to `typed`.
        if not any(f"{other}.".startswith(f"{key}.") or key.startswith(f"{other}.") for other in known):
            meant = probably_meant(key, known)
            cure = (
                f"Did you mean {meant}?" if meant else f"There are: {', '.join(_names(_section(key, known), known))}."
            )
            raise InputError(f"{where}: there is no setting {key!r}. {cure}")


def probably_meant(key: str, known: Collection[str], likeness: float = 0.6) -> str | None:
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


def typed(settings: Any, kind: type[Settings], where: str, cure: str = "") -> Settings:
    """Fill a dataclass or a Struct. A number or a truth value may be in quotes."""
    try:
        return msgspec.convert(settings, kind, strict=False)
    except (msgspec.ValidationError, InputError) as error:
        cause = str(error).replace("$.", "").rstrip(".")
        values = flatten(settings) if isinstance(settings, Mapping) else ()
        comma = next((value for _, value in values if re.fullmatch(r"-?\d+,\d\S*", str(value))), None)
        if "Expected `bool" in cause:
            cure = "Write true or false."
        elif comma and "got `str`" in cause:
            cure = f"Write {comma} without a comma; decimals take a point."
        elif not settings:
            cause = "it is empty"
        raise InputError(f"{where}: {cause}. {cure}".strip()) from error


def unreadable(where: str, error: Exception) -> InputError:
    """A YAML parser's complaint, on one line."""
    cause = " ".join(str(error).partition("To suppress")[0].split()).rstrip(".")
    if "unacceptable character" in cause:
        cure = "Save it as UTF-8."
    elif "duplicate key" in cause:
        cure = "Keep one of them."
    else:
        cure = "Check that line: a plain space follows each colon, and spaces indent, never tabs."
    return InputError(f"{where}: {cause}. {cure}")


def _names(section: str, known: Collection[str]) -> list[str]:
    """What stands directly in a section."""
    return list({each.removeprefix(section).partition(".")[0]: None for each in known if each.startswith(section)})


def _section(key: str, known: Collection[str]) -> str:
    """The longest beginning of a dotted key, with its dot, that known keys share."""
    beginnings = [key[: dot.end()] for dot in re.finditer(r"\.", key)]
    return max((each for each in beginnings if any(other.startswith(each) for other in known)), key=len, default="")
