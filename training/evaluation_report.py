"""An evaluation as text, as a summary, as a CSV of its scenes and as a page."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emplan_ros.core.files import atomic_path
from emplan_ros.core.geometry import Array
from emplan_ros.core.intervals import Estimate, estimate
from emplan_ros.core.observation import Command
from emplan_ros.core.tables import as_cell
from emplan_ros.dataset import Dataset
from emplan_ros.reports.overlay import COMPARED, DRIVEN, PLANNED, draw_paths
from emplan_ros.reports.page import write_page
from emplan_ros.reports.top_view import AT_FAULT, DYNAMIC, ROUTE, STATIC, draw_top_view
from emplan_ros.scoring import ExtendedScores, score
from emplan_ros.scoring.aggregation import STAGES, TwoStages
from emplan_ros.scoring.metric import Metric
from emplan_ros.training.evaluation_measures import ERRORS, SCORES, SCORES_V2, Measures

WORST, WORST_OF_A_LOG = 12, 3  # the frames of one incident would otherwise fill the page


class Table(NamedTuple):
    title: str
    decimals: int
    columns: list[str]
    rows: dict[str, list[Estimate]]


@dataclass(frozen=True)
class PolicyEvaluation:
    """As text, it is the closing message of `emplan evaluate`."""

    dataset: Dataset
    weights: str
    candidates: int
    measures: Measures
    seen: Array  # by scene, whether the weights were trained on its log
    notes: list[str]
    rules: Metric | None  # by which the scenes were scored, if they were
    stages: dict[str, TwoStages]  # by driver, of a two-stage split

    @property
    def scored(self) -> bool:
        return self.rules is not None

    @property
    def headline(self) -> str:
        """The measure by which scenes are ranked."""
        return self.rules.name if self.rules else "ade_m"

    @property
    def headings(self) -> dict[str, str]:
        """Of the scores. Only the simulator's scenes have stop lines."""
        if self.headline == "epdms":
            return SCORES_V2
        return {
            name: text for name, text in SCORES.items() if name != "red_light" or self.dataset.manifest.kind == "sim"
        }

    @property
    def metric(self) -> str:
        if self.scored:
            return {"sim": "Simulator PDMS", "bag": "Hindsight PDMS"}.get(self.dataset.manifest.kind, str(self.rules))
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
        """By driver, then by measure. Of two stages, `epdms` is the combined one, and each stage has its own."""
        logs = np.unique(self.dataset.logs, return_inverse=True)[1]
        found: dict[str, dict[str, Estimate]] = {}
        for driver in self.labels:
            columns, rows = {name: self.measures.get(f"{driver}.{name}") for name in self.headings | ERRORS}, logs
            if stages := self.stages.get(driver):
                columns, rows = {"epdms": 100 * stages.combined}, logs[stages.starts]
                for stage, table in zip(STAGES, (stages.first, stages.second), strict=True):
                    columns |= {f"{name}_{stage}": 100 * each for name, each in zip(SCORES_V2, table.T, strict=True)}
            for name, values in columns.items():
                if values is not None and (value := estimate(values, rows)):
                    found.setdefault(driver, {})[name] = value
        return found

    @property
    def tables(self) -> list[Table]:
        tables, labels = [], self.labels
        distance = f"Distance from the {labels['expert'].lower()}'s path, m"
        by_stage = [
            (stage.replace("_", " ").capitalize(), 1, {f"{name}_{stage}": text for name, text in SCORES_V2.items()})
            for stage in STAGES
        ]
        for title, decimals, headings in (
            (f"{self.metric}, 0 to 100", 1, self.headings),
            *by_stage,
            (distance, 2, ERRORS),
        ):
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
            "plans_judged": int(np.isfinite(self.measures[f"planner.{self.headline}"]).sum()) if self.scored else 0,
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
        if second_stage := set(self.dataset.manifest.settings.get("second_stage", ())):
            columns["stage"] = [2 if token in second_stage else 1 for token in self.dataset.tokens]
        for driver, row in self.estimates.items():
            names = SCORES_V2 if self.stages else row
            for name in names if driver == "planner" else [name for name in ("pdms", "epdms", "ade_m") if name in row]:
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
        write_page(
            path,
            "evaluation.html",
            summary=self.summary(),
            headline=self.headline,
            tables=self.tables,
            worst=worst,
            legend=legend,
        )

    def _worst(self) -> list[int]:
        """Of equally bad scenes, first those where a better candidate was passed over."""
        measures, logs = self.measures, self.dataset.logs
        if self.scored:
            order = np.lexsort([-measures[f"best.{self.headline}"], measures[f"planner.{self.headline}"]])
            order = order[measures[f"planner.{self.headline}"][order] < 100]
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
        scene = sample.scene_v2 if self.headline == "epdms" else sample.scene
        if scene is None or self.rules is None:
            causes, above = [], draw_top_view(None, [*lines, ribbon], manifest.vehicle)
        else:
            scores = score(
                [scene], plan[None, None], manifest.vehicle, metric=self.rules.name, traffic=self.rules.traffic
            )[0, 0]
            found = scores.unfiltered if isinstance(scores, ExtendedScores) else scores
            faults: list[tuple[Any, Any, Any]] = [
                (scores.nc, found.collision_step, found.collision_object),
                (scores.dac, found.off_road_step, -1),
                (scores.tlc, found.red_lane_step, -1),
                (found.red_light, found.red_light_step, -1),
                (scores.ttc, found.ttc_step, found.ttc_object),
                (scores.lk, found.off_centre_step, -1),
                (0, 0, -1),
            ]
            step, marked = next((int(step), int(thing)) for kept, step, thing in faults if kept < 1)
            causes = re.split(r"(?<=\.) (?=[A-Z])", self.measures["planner.cause"][index])
            driven = found.states[:, :3].numpy()
            above = draw_top_view(scene, [*lines, (driven, PLANNED)], manifest.vehicle, step, driven[step], marked)
        return {
            "token": sample.token,
            "log": sample.log,
            "seen": self.seen[index],
            "command": Command(int(sample.status[: len(Command)].argmax())).name.lower(),
            "speed": sample.status[4],
            "value": self.measures[f"planner.{self.headline}"][index],
            "best": self.measures[f"best.{self.headline}"][index],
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
    return as_cell(value)
