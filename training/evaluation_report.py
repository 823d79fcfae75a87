"""An evaluation as text, as a summary, as a CSV of its scenes and as a page."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.observation import Command
from emplan_ros.dataset import Dataset
from emplan_ros.reports.overlay import COMPARED, DRIVEN, PLANNED, draw_paths
from emplan_ros.reports.page import write_page
from emplan_ros.reports.top_view import AT_FAULT, DYNAMIC, ROUTE, STATIC, draw_top_view
from emplan_ros.scoring import explain, score
from emplan_ros.training.evaluation_measures import ERRORS, SCORES, Estimate, Measures, estimate

WORST, WORST_OF_A_LOG = 12, 3  # the frames of one incident would otherwise fill the page


class Table(NamedTuple):
    title: str
    decimals: int
    columns: list[str]
    rows: dict[str, list[Estimate]]


@dataclass(frozen=True)
class Evaluation:
    """As text, it is the closing message of `emplan evaluate`."""

    dataset: Dataset
    weights: str
    candidates: int
    measures: Measures
    seen: Array  # by scene, whether the weights were trained on its log
    notes: list[str]

    @property
    def scored(self) -> bool:
        return "planner.pdms" in self.measures

    @property
    def metric(self) -> str:
        if self.scored:
            return {"navsim": "NAVSIM v1", "sim": "Simulator", "bag": "Hindsight"}[self.dataset.manifest.kind] + " PDMS"
        return "Displacement" if self.estimates else "No labels"

    @property
    def labels(self) -> dict[str, str]:
        return {
            "planner": "EMPlan",
            "best": f"Best of its {self.candidates}",
            "expert": "Expert" if self.dataset.manifest.kind == "sim" else "Human",
            "reference": "PDM-Closed",
            "constant_velocity": "Constant velocity",
        }

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """By driver, then by measure. Only the simulator's scenes have stop lines."""
        logs = np.unique(self.dataset.logs, return_inverse=True)[1]
        names = [name for name in SCORES | ERRORS if name != "red_light" or self.dataset.manifest.kind == "sim"]
        found: dict[str, dict[str, Estimate]] = {}
        for driver in self.labels:
            for name in names:
                values = self.measures.get(f"{driver}.{name}")
                if values is not None and (value := estimate(values, logs)):
                    found.setdefault(driver, {})[name] = value
        return found

    @property
    def tables(self) -> list[Table]:
        tables, labels = [], self.labels
        distance = f"Distance from the {labels['expert'].lower()}'s path, m"
        for title, decimals, headings in ((f"{self.metric}, 0 to 100", 1, SCORES), (distance, 2, ERRORS)):
            if names := [name for name in headings if name in self.estimates.get("planner", ())]:
                rows = {
                    labels[who]: [row[n] for n in names]
                    for who, row in self.estimates.items()
                    if row.keys() >= set(names)
                }
                tables.append(Table(title, decimals, [headings[name] for name in names], rows))
        return tables

    def __str__(self) -> str:
        dataset = self.dataset
        lines = [
            f"{dataset.folder}, split {dataset.split or 'all'}: {len(dataset)} scenes, {len(set(dataset.logs))} logs."
        ]
        for title, decimals, columns, rows in self.tables:
            lines += ["", title, " " * 18 + "".join(f"{column:>10}" for column in columns)]
            lines += [f"{who:18}" + "".join(f"{cell.mean:10.{decimals}f}" for cell in row) for who, row in rows.items()]
        return "\n".join([*lines, "", *self.notes])

    def summary(self) -> dict[str, Any]:
        """The planner's means stand at the top, and `pdms` is null where there are no scenes to score."""
        rows = self.estimates
        return {
            "metric": self.metric,
            "pdms": None,
            **{name: value.mean for name, value in rows.get("planner", {}).items()},
            "plans_judged": int(np.isfinite(self.measures.get("planner.pdms", [])).sum()),
            "dataset": str(self.dataset.folder),
            "source": self.dataset.manifest.kind,
            "split": self.dataset.split or "all",
            "scenes": len(self.dataset),
            "logs": len(set(self.dataset.logs)),
            "weights": self.weights,
            "candidates": self.candidates,
            "scenes_seen_in_training": int(self.seen.sum()),
            "notes": self.notes,
            "drivers": {who: {name: value._asdict() for name, value in row.items()} for who, row in rows.items()},
        }

    def write_scenes(self, path: Path) -> None:
        columns = {"token": self.dataset.tokens, "log": self.dataset.logs, "seen_in_training": self.seen.tolist()}
        for driver, row in self.estimates.items():
            for name in row if driver == "planner" else [name for name in ("pdms", "ade_m") if name in row]:
                columns[name if driver == "planner" else f"{driver}_{name}"] = self.measures[
                    f"{driver}.{name}"
                ].tolist()
        if self.scored:
            columns["cause"] = self.measures["planner.cause"].tolist()
        write_csv(path, columns)

    def write_page(self, path: Path) -> None:
        labels = self.labels
        legend = {labels["planner"]: PLANNED, labels["best"]: COMPARED, labels["expert"]: DRIVEN}
        if self.scored:
            legend |= {"Route": ROUTE, "Road user": DYNAMIC, "Static": STATIC, "Cause, or red light": AT_FAULT}
        worst = [self._card(index) for index in self._worst()]
        write_page(path, "evaluation.html", summary=self.summary(), tables=self.tables, worst=worst, legend=legend)

    def _worst(self) -> list[int]:
        """Of equally bad scenes, first those where a better candidate was passed over."""
        measures, logs = self.measures, self.dataset.logs
        if self.scored:
            order = np.lexsort([-measures["best.pdms"], measures["planner.pdms"]])
            order = order[measures["planner.pdms"][order] < 100]
        else:
            order = np.argsort(-measures["planner.ade_m"])
        quota, shown = max(WORST_OF_A_LOG, WORST // len(set(logs))), Counter[str]()
        worst = []
        for index in order.tolist():
            shown[logs[index]] += 1
            if shown[logs[index]] <= quota:
                worst.append(index)
        return worst[:WORST]

    def _card(self, index: int) -> Mapping[str, object]:
        sample, manifest = self.dataset[index], self.dataset.manifest
        plan, best = (self.measures[f"{driver}.poses"][index] for driver in ("planner", "best"))
        paths = [(sample.expert, DRIVEN), (best, COMPARED), (plan, PLANNED)]
        *lines, ribbon = [
            (np.vstack([np.zeros(3), poses[np.isfinite(poses).all(1)]]), colour)
            for poses, colour in paths
            if poses is not None
        ]
        if sample.scene is None:
            causes, above = [], draw_top_view(None, [*lines, ribbon], manifest.vehicle)
        else:
            scores = score([sample.scene], plan[None, None], manifest.vehicle)[0, 0]
            faults: list[tuple[Any, Any]] = [
                (scores.collision_step, scores.collision_object),
                (scores.off_road_step, -1),
                (scores.red_light_step, -1),
                (scores.ttc_step, scores.ttc_object),
                (0, -1),
            ]
            step, marked = next((int(step), int(thing)) for step, thing in faults if step >= 0)
            causes, driven = explain(sample.scene, scores), scores.states[:, :3].numpy()
            above = draw_top_view(
                sample.scene, [*lines, (driven, PLANNED)], manifest.vehicle, step, driven[step], marked
            )
        name = "pdms" if self.scored else "ade_m"
        return {
            "token": sample.token,
            "log": sample.log,
            "seen": self.seen[index],
            "command": Command(int(sample.status[: len(Command)].argmax())).name.lower(),
            "speed": sample.status[4],
            "value": self.measures[f"planner.{name}"][index],
            "best": self.measures[f"best.{name}"][index],
            "causes": causes,
            "above": above,
            "camera": draw_paths(np.ascontiguousarray(sample.strip[..., :3]), manifest.rig, [ribbon], lines),
        }


def write_csv(path: Path, columns: Mapping[str, Sequence[object]]) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *(map(_cell, row) for row in zip(*columns.values(), strict=True))])


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.6g}"
    # A spreadsheet would run such a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
