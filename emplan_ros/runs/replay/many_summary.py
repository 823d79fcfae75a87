"""One summary of many bags: a row for each, intervals over the drives, and the worst moments of all."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.tables import table_writer
from emplan_ros.core.vehicle import Vehicle
from emplan_ros.logs.bags.identity import Identity, group_into_drives
from emplan_ros.reports.page import write_page
from emplan_ros.reports.replay_pictures import film_writer, video_frame
from emplan_ros.runs.replay.gallery import SavedEvents
from emplan_ros.runs.replay.review import WORST
from emplan_ros.runs.replay.staging import WORST_MOMENTS
from emplan_ros.runs.replay.summary import Summary, objections

Row = dict[str, Any]
_TOLD = 3  # of the worst moments, on the terminal
# For each mean over the drives: its words, a bag's figure, and the column that weighs the bags of one drive.
_MEANS: dict[str, tuple[str, Callable[[Row], float | None], str]] = {
    "displacement_m": ("Displacement, m", lambda row: row["displacement_m"], "scored"),
    "second_m": ("The second checkpoint's, m", lambda row: row["second_m"], "scored"),
    "live_m": ("The live node's, m", lambda row: row["live_m"], "scored"),
    "constant_velocity_m": ("Constant velocity's, m", lambda row: row["constant_velocity_m"], "scored"),
    "minus_constant_velocity_m": (
        "Minus constant velocity's, m",
        lambda row: _gap(row, "constant_velocity_m"),
        "scored",
    ),
    "minus_second_m": ("Minus the second checkpoint's, m", lambda row: _gap(row, "second_m"), "scored"),
    "turn_undone": ("Share of the turn undone", lambda row: row["turn_undone"], "plans"),
}


class BagResult(NamedTuple):
    name: str
    folder: Path
    summary: Summary | None
    cause: str = ""  # of having none
    unexpected: bool = False


def write_many_summary(output: Path, results: Sequence[BagResult], vehicle: Vehicle, resumed: int) -> Summary:
    done, left_out = _without_copies(results)
    if not done:
        raise InputError(f"None of the {len(results)} bags could be replayed. {results[0].name}: {results[0].cause}")
    drives = group_into_drives(done, fleet=True)
    rows = [_row(each, drives[identity], output) for identity, each in done.items()]
    summaries = [each.summary for each in done.values() if each.summary]
    worst, posters = _worst(list(done.values()), output, vehicle)
    summary = {
        "kind": "replay",
        "complete": True,
        "weights": [each["weights"] for each in summaries[0]["checkpoints"]],
        "drives": len(set(drives.values())),
        "replayed_s": round(sum(row["seconds"] for row in rows), 3),
        "resumed": resumed,
        "caveats": _caveats(summaries),
        "over_drives": {name: mean for name in _MEANS if (mean := _over_drives(rows, name))},
        "worst": worst,
        "bags": rows,
        "left_out": left_out,
    }
    with table_writer(output / "bags.csv", [*rows[0], "left_out"]) as add_rows:
        add_rows([*row.values(), ""] for row in rows)
        add_rows([each["bag"], *[""] * (len(rows[0]) - 1), each["cause"]] for each in left_out)
    words = {name: each[0] for name, each in _MEANS.items()}
    write_page(output / "report.html", "replay_many.html", summary=summary, words=words, posters=posters)
    write_summary(output, summary)
    return summary


def many_objections(summary: Summary, output: Path, limit_m: float) -> list[str]:
    """Every bag must pass by itself, and one that could not be replayed has not."""
    found = [f"{each['bag']}: {each['cause'].rstrip('.')}" for each in summary["left_out"] if not each["copy"]]
    for row in summary["bags"]:
        own = msgspec.json.decode((output / row["folder"] / "summary.json").read_bytes())
        found += [f"{row['bag']}: {objection}" for objection in objections(own, limit_m)]
    return found


def many_as_text(summary: Summary) -> str:
    resumed = f" ({summary['resumed']} done before)" if summary["resumed"] else ""
    counts = f"Bags: {len(summary['bags'])}{resumed}. Drives: {summary['drives']}"
    lines = [f"{counts}. Minutes: {summary['replayed_s'] / 60:.1f}.", "Means over the drives, with 95% intervals:"]
    for name, mean in summary["over_drives"].items():
        interval = "" if mean["low"] is None else f" ({mean['low']:.2f} to {mean['high']:.2f})"
        lines.append(f"  {_MEANS[name][0]}: {mean['mean']:.2f}{interval}")
    for number, moment in enumerate(summary["worst"][:_TOLD], 1):
        hits = "hits something that the LiDAR saw, " if moment["collision"] else ""
        what = f"{hits}{moment['displacement_m']:.2f} m from the driven path"
        lines.append(f"Worst moment {number}: {moment['bag']} at {moment['second']:.1f} s, {what} ({moment['clip']})")
    lines += [f"Left out: {each['bag']}: {each['cause']}" for each in summary["left_out"]]
    return "\n".join([*lines, *summary["caveats"]])


def _without_copies(results: Sequence[BagResult]) -> tuple[dict[Identity, BagResult], list[Row]]:
    done: dict[Identity, BagResult] = {}
    firsts: dict[tuple[Any, ...], str] = {}
    left_out = []
    for each in results:
        identity = Identity.parse(each.summary["identity"]) if each.summary else None
        if identity and firsts.setdefault(identity[1:], each.name) == each.name:
            done[identity] = each
        else:
            cause = f"a copy of {firsts[identity[1:]]}" if identity else each.cause
            left_out.append({"bag": each.name, "cause": cause, "copy": bool(identity), "unexpected": each.unexpected})
    return done, left_out


def _row(result: BagResult, drive: str, output: Path) -> Row:
    def mean(errors: Summary | None) -> float | None:
        return errors["mean_displacement_m"] if errors else None

    assert result.summary
    summary, (first, *others) = result.summary, result.summary["checkpoints"]
    live, rules = summary["live"] or {}, summary["rules"] or {}
    return {
        "bag": result.name,
        "drive": drive,
        "seconds": summary["replayed_s"],
        "plans": first["plans"],
        "scored": first["scored"],
        "judged_share": first["judged_share"],
        "displacement_m": mean(first["errors"]),
        "constant_velocity_m": mean(summary["constant_velocity"]),
        "second_m": mean(others[0]["errors"]) if others else None,
        "live_m": mean(live.get("errors")),
        "unlike_live": live.get("different"),
        "turn_undone": first["turn"] and first["turn"]["undone"],
        "stops": sum(first["stops"].values()),
        "collisions": rules.get("collisions"),
        "folder": result.folder.relative_to(output).as_posix(),
    }


def _gap(row: Row, other: str) -> float | None:
    return None if None in (row["displacement_m"], row[other]) else row["displacement_m"] - row[other]


def _over_drives(rows: Sequence[Row], name: str) -> Row | None:
    """Student's interval. Moments of one drive are much alike, so each drive counts once."""
    from scipy.special import stdtrit

    _, figure, weight = _MEANS[name]
    by_drive = defaultdict(list)
    for row in rows:
        if (value := figure(row)) is not None:
            by_drive[row["drive"]].append((value, max(row[weight], 1)))
    means = [
        np.average(values, weights=weights) for values, weights in (np.transpose(each) for each in by_drive.values())
    ]
    if not means:
        return None
    count, mean = len(means), float(np.mean(means))
    half = float(stdtrit(count - 1, 0.975) * np.std(means, ddof=1) / np.sqrt(count)) if count > 1 else None
    low, high = (None, None) if half is None else (round(mean - half, 4), round(mean + half, 4))
    if low is not None and name.endswith("_m") and not name.startswith("minus"):
        low = max(low, 0.0)  # of a distance, over few drives
    return {"mean": round(mean, 4), "low": low, "high": high, "drives": count}


def _caveats(summaries: Sequence[Summary]) -> list[str]:
    """Those that several bags share. The rest are in the bags' own reports."""
    counts: dict[str, int] = defaultdict(int)
    for caveat in (caveat for summary in summaries for caveat in summary["caveats"]):
        counts[caveat] += 1
    common = sorted(counts, key=lambda caveat: -counts[caveat])
    lines = [
        f"{caveat} ({counts[caveat]} of the bags)" if counts[caveat] < len(summaries) else caveat
        for caveat in common[:6]
    ]
    if len(common) > 6:
        lines.append(f"The bags' own reports have {len(common) - 6} more notes.")
    return lines


def _worst(results: Sequence[BagResult], output: Path, vehicle: Vehicle) -> tuple[list[Row], list[Any]]:
    """The moments, whose clips are written, and a picture of each."""
    every = [
        (each, rank, moment) for each in results if each.summary for rank, moment in enumerate(each.summary["worst"])
    ]
    every.sort(key=lambda entry: (not entry[2]["collision"], -entry[2]["displacement_m"]))
    rows, posters = [], []
    for number, (result, rank, moment) in enumerate(every[:WORST], 1):
        saved = SavedEvents.load(result.folder / WORST_MOMENTS)
        event, clip = saved.events[rank], f"clips/{number:02d}.mp4"
        with film_writer(output / clip, vehicle) as write:
            for shown in event.clip:
                write(shown, saved.rig)
        posters.append(video_frame(event.moment, saved.rig, vehicle))
        rows.append(
            {"bag": result.name, **moment, "clip": clip, "folder": result.folder.relative_to(output).as_posix()}
        )
    for number in range(len(rows) + 1, WORST + 1):
        (output / f"clips/{number:02d}.mp4").unlink(missing_ok=True)
    return rows, posters
