"""Two results on the same scenes, scene by scene, with an interval for their difference."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emplan_ros.core.errors import InputError
from emplan_ros.core.intervals import Estimate, estimate
from emplan_ros.runs.score_files import HEADINGS, SUMMARY_ROWS, Record, read_record
from emplan_ros.scoring.aggregation import STAGES

_SHOWN = 5  # scenes that changed most
_SAME = 0.1  # of 100; the devkit's scores and ours agree within that
_OF_DEVKIT = {heading: name.upper() for name, heading in HEADINGS.items()} | {"score": "Score"}
_NAMES = _OF_DEVKIT | {
    f"{heading}_{stage}": f"{name}, {stage.replace('_', ' ')}"
    for heading, name in _OF_DEVKIT.items()
    for stage in STAGES
}
_OF_EVALUATE = {name: _OF_DEVKIT[heading] for name, heading in HEADINGS.items()}


@dataclass(frozen=True)
class _Table:
    scores: dict[str, dict[str, float]]  # by token, then by name, from 0 to 100; NaN where there is none
    logs: dict[str, str]  # by token, where known
    record: Record | None
    two_stages: bool


@dataclass(frozen=True)
class Comparison:
    """As text, it is what `emplan compare` prints."""

    rows: dict[str, tuple[float, float, Estimate]]  # by name: the first mean, the second, and their difference
    changes: dict[str, float]  # of each scene's score
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"{'':20}{'First':>8}{'Second':>8}{'Change':>8}  95% interval"]
        for name, (first, second, change) in self.rows.items():
            interval = " to ".join(map(_signed, change.interval)) if change.interval else "none"
            lines.append(f"{name:20}{first:8.2f}{second:8.2f}{_signed(change.mean):>8}  {interval}")
        gains = sorted((token for token, change in self.changes.items() if change > _SAME), key=self._size)
        losses = sorted((token for token, change in self.changes.items() if change < -_SAME), key=self._size)
        lines += ["", f"Of {len(self.changes)} scenes, {len(gains)} are better in the second and {len(losses)} worse."]
        for title, tokens in (("gains", gains), ("losses", losses)):
            if tokens:
                shown = ", ".join(f"{token} {self.changes[token]:+.1f}" for token in tokens[:_SHOWN])
                lines.append(f"Largest {title}: {shown}")
        return "\n".join(lines + self.notes)

    def _size(self, token: str) -> float:
        return -abs(self.changes[token])


def compare(first_path: Path, second_path: Path) -> Comparison:
    first, second = _read(first_path), _read(second_path)
    tokens, notes = sorted(first.scores.keys() & second.scores.keys()), []
    if not tokens:
        raise InputError(f"{first_path} and {second_path} have no scene in common. Score both on the same split.")
    names, other_names = (list(each.scores[tokens[0]]) for each in (first, second))
    if set(names) != set(other_names) or (
        first.record and second.record and first.record.metric != second.record.metric
    ):
        raise InputError(f"{first_path} and {second_path} hold different metrics. Score both with the same options.")
    if alone := len(first.scores.keys() ^ second.scores.keys()):
        notes.append(f"Left out, being scored in only one file: {alone} of the scenes.")
    log_of = first.logs | second.logs
    if not log_of.keys() >= set(tokens):
        log_of = dict(zip(tokens, tokens, strict=True))
        notes.append(
            "Neither file names the logs, so scenes were resampled one by one, and the intervals are too narrow."
        )

    def row(one: Mapping[str, float], other: Mapping[str, float]) -> tuple[float, float, Estimate] | None:
        known = [token for token in tokens if not np.isnan(one.get(token, np.nan) + other.get(token, np.nan))]
        before, after = (np.array([values[token] for token in known]) for values in (one, other))
        change = estimate(after - before, np.array([log_of[token] for token in known]))
        return change and (float(before.mean()), float(after.mean()), change)

    rows = {
        name: row(*({token: each.scores[token][name] for token in tokens} for each in (first, second)))
        for name in names
    }
    if first.two_stages:
        notes.append("These means weigh all scenes alike, and the benchmark does not.")
        if first.record and second.record:
            rows["Combined EPDMS"] = row(*(_percent(each.combined) for each in (first.record, second.record)))
            notes[-1] = "Only the combined EPDMS weighs the follow-ups as the benchmark does."
    changes = {token: second.scores[token]["Score"] - first.scores[token]["Score"] for token in tokens}
    return Comparison({name: each for name, each in rows.items() if each}, changes, notes)


def _signed(change: float) -> str:
    return f"{round(change, 2) + 0:+.2f}"  # never -0.00


def _percent(values: Mapping[str, float]) -> dict[str, float]:
    return {token: 100 * value for token, value in values.items()}


def _read(path: Path) -> _Table:
    """A CSV of `emplan score` or of the devkit, or the scenes.csv of `emplan evaluate`."""
    advice = "Give a CSV that `emplan score`, `emplan evaluate` or the devkit wrote."
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, skipinitialspace=True)
            reader.fieldnames = [heading.strip().lower() for heading in reader.fieldnames or ()]
            names, scale = (_OF_EVALUATE, 1) if "log" in reader.fieldnames else (_NAMES, 100)
            columns = {heading: names[heading] for heading in reader.fieldnames if heading in names}
            if "token" not in reader.fieldnames or "Score" not in columns.values():
                raise InputError(f"{path} has no columns `token` and `score`, with commas between them. {advice}")
            scores, logs = dict[str, dict[str, float]](), {}
            for row in reader:
                row["token"] = (row["token"] or "").strip()
                if not row["token"] or row["token"] in SUMMARY_ROWS or row.get("valid", "").lower() == "false":
                    continue
                if row["token"] in scores:
                    raise InputError(f"{path} has several rows for {row['token']}. Compare one trajectory a scene.")
                scores[row["token"]] = {name: scale * float(row[heading] or "nan") for heading, name in columns.items()}
                if any(abs(value) > 100.001 for value in scores[row["token"]].values()):
                    raise ValueError(f"a score is over {100 // scale}")
                if None in row or None in row.values():
                    raise ValueError("it has another number of cells than the heading")
                if "log" in row:
                    logs[row["token"]] = row["log"]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. {advice}") from error
    except (ValueError, AttributeError, csv.Error) as error:
        raise InputError(f"{path}: line {reader.line_num} cannot be read ({error}). {advice}") from error
    if record := read_record(path):
        logs = {token: log for log, tokens in record.logs.items() for token in tokens}
    return _Table(scores, logs, record, any("stage" in heading for heading in reader.fieldnames))
