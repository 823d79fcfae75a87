"""Settings that people type: recipes, calibration files, scene filters and nodes' parameters."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from emplan_ros.core.errors import InputError
from emplan_ros.core.spelling import suggestion

Settings = TypeVar("Settings")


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
            raise InputError(f"{where}: there is no setting {key!r}. {suggestion(key, known)}")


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
