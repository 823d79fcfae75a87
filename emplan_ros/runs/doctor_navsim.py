"""Checking a NAVSIM download: what it lacks, and whether a fixed driver gets the score that others report for it."""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from emplan_ros.core.errors import InputError
from emplan_ros.core.files import write_summary
from emplan_ros.core.folder import claim_folder
from emplan_ros.core.workers import run_jobs
from emplan_ros.logs.navsim.maps import load_map
from emplan_ros.logs.navsim.splits import (
    FOLDERS,
    TWO_STAGE,
    Split,
    SplitPart,
    find_logs,
    find_maps,
    find_split,
    listing,
)
from emplan_ros.runs.score import score_split

CITIES = ("us-nv-las-vegas-strip", "us-ma-boston", "us-pa-pittsburgh-hazelwood", "sg-one-north")
SPLITS = ("navmini", "navtrain", "navtest", *TWO_STAGE)
# What other people report for constant velocity: v1's PDMS on navtest, and the combined EPDMS on the other two.
REPORTED = {"navtest": 20.65, "navhard_two_stage": 11.48, "warmup_two_stage": 18.54}
TOLERANCE = 0.05  # the figures are rounded, and the devkit's depend slightly on the order of its work


@dataclass
class Checkup:
    """As text, it is the closing message of `emplan doctor --navsim`."""

    findings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)  # of constant velocity, by split

    def __str__(self) -> str:
        lines = [*self.findings, *(f"Problem: {problem}" for problem in self.problems)]
        if self.scores:
            lines.append("The reported figures are other people's, from NAVSIM's devkit. We have not measured them.")
        return "\n".join(lines)


def check_download(root: Path, output: Path) -> Checkup:
    """Writes summary.json, and the CSV of each split that is scored."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give --navsim the folder that holds navsim_logs and maps.")
    claim_folder(output, "doctor", writes=["*.csv"])
    checkup = Checkup()
    for city in CITIES:
        try:
            load_map(find_maps(root), city)
        except InputError as error:
            if str(error) not in checkup.problems:
                checkup.problems.append(str(error))
    has_maps = not checkup.problems
    if has_maps:
        checkup.findings.append(f"Maps: all {len(CITIES)} cities.")
    begun = [
        name for name in SPLITS if ((root / name).is_dir() if name in TWO_STAGE else find_logs(root, FOLDERS[name]))
    ]
    for name in begun:
        try:
            split = find_split(root, name)
            _check_files(split, checkup)
            if name in REPORTED and has_maps:
                _check_score(split, output, checkup)
        except InputError as error:
            checkup.problems.append(f"{name}: {error}")
    if absent := [name for name in SPLITS if name not in begun]:
        (checkup.findings if begun else checkup.problems).append(f"Not in {root}: {', '.join(absent)}.")
    write_summary(output, asdict(checkup) | {"reported_by_others": REPORTED})
    return checkup


def _check_files(split: Split, checkup: Checkup) -> None:
    parts, shared = split.parts(), split.for_worker()
    surveys = run_jobs([partial(_survey, shared, part) for part in parts], None, split.name)
    tokens, missing, errors = ([each for survey in surveys for each in survey[kind]] for kind in range(3))
    if errors:
        raise InputError(f"{len(errors)} of its files or batches of files cannot be read. The first: {errors[0]}")
    split.require_all(tokens)
    checkup.findings.append(f"{split.name}: all {len(tokens)} scenes.")
    if missing:
        checkup.problems.append(
            f"{split.name} lacks {listing(set(missing), 'front image')}. `prepare` needs them; `score` does not."
        )


def _survey(split: Split, part: SplitPart) -> tuple[list[str], list[str], list[str]]:
    """The part's tokens, its missing images, and the error that ended its reading."""
    tokens, missing = [], []
    try:
        for moment in split.moments(part):
            tokens.append(moment.token)
            missing += [str(path) for path in split.images(moment) if not path.is_file()]
    except InputError as error:
        return tokens, missing, [str(error)]
    return tokens, missing, []


def _check_score(split: Split, output: Path, checkup: Checkup) -> None:
    result, reported = score_split("constant-velocity", split, output / f"{split.name}.csv"), REPORTED[split.name]
    checkup.scores[split.name] = result.score
    text = f"{split.name}: constant velocity has {result.score:.2f} ({result.metric}), and others report {reported}"
    if abs(result.score - reported) <= TOLERANCE:
        checkup.findings.append(f"{text}.")
    else:
        checkup.problems.append(
            f"{text}. Either the download differs from theirs or our score is wrong here: before you trust it, "
            f"run the devkit's constant-velocity agent and `emplan compare` its CSV with {split.name}.csv."
        )
