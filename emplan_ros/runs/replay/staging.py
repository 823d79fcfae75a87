"""A replay's files replace those of an earlier one only once all of them are whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from emplan_ros.core.files import read_json, remove_partials
from emplan_ros.core.folder import claim_folder

WORST_MOMENTS = "worst.msgpack"  # what the summary of many bags makes its clips from
_FILES = (
    "report.html",
    "video.mp4",
    WORST_MOMENTS,
    *(name.format(suffix) for name in ("plans{}.csv", "plans{}.mcap", "unplanned{}.csv") for suffix in ("", "_second")),
    "summary.json",  # last: it vouches for the rest
)


@contextmanager
def staging(output: Path) -> Iterator[Path]:
    """Yield a hidden folder to write in."""
    claim_folder(output, "replay", _FILES)
    remove_partials(output)
    with TemporaryDirectory(prefix=".partial-", dir=output) as scratch:
        try:
            yield Path(scratch)
        except OSError as error:
            if str(error.filename).startswith(scratch):  # a name that the user will never see
                error.filename = str(output / Path(error.filename).name)
            raise


def publish(staged: Path, complete: bool) -> Path:
    """Returns the folder that the files went to. Part of a replay never displaces a whole one."""
    folder = staged.parent
    if not complete and read_json(folder / "summary.json").get("complete"):
        claim_folder(folder := folder / "interrupted", "replay", _FILES)
    (folder / "summary.json").unlink(missing_ok=True)
    for name in _FILES:
        if (staged / name).exists():
            (staged / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    return folder
