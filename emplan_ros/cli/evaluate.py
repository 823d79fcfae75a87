from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emplan_ros.cli._navsim import MetricName, TrafficName
from emplan_ros.core.errors import InputError

TeamField = Annotated[str, Option(help="For --submission.", show_default=False)]


def evaluate(
    dataset: Annotated[Path, Argument(help="A folder that `emplan prepare` wrote.")],
    weights: Annotated[str, Option(help="A checkpoint, an .onnx policy, `sim`, or `road` (sees no lights).")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")],
    split: Annotated[
        str | None, Option(help="test, val, train or all. By default the first that exists, or all for a submission.")
    ] = None,
    metric: MetricName = None,
    traffic: TrafficName = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    questions: Annotated[int, Option(min=1, help="How many to ask a behaviour model, at most.")] = 900,
    explanations: Annotated[int, Option(min=0, help="For how many of those it is asked why.")] = 90,
    submission: Annotated[bool, Option("--submission", help="Also write NAVSIM's submission.pkl.")] = False,
    team_name: TeamField = "",
    authors: TeamField = "",
    email: TeamField = "",
    institution: TeamField = "",
    country: TeamField = "",
) -> None:
    """Score a checkpoint on a dataset, beside baselines, and show its worst scenes.

    It writes summary.json, scenes.csv and report.html. Bags with a LiDAR are scored against what it saw, and others
    only by their distance from the driven path.
    A behaviour model is scored on its decisions and explanations, and gets questions.csv.
    """
    from emplan_ros.logs.navsim.submission import Team

    details = (team_name, authors, email, institution, country)
    if any(details) and not submission:
        raise InputError("The team's details are only for a submission. Add --submission.")
    try:
        team = Team(*details) if submission else None
    except InputError as error:
        raise InputError(f"{error} Give --team-name, --authors, --email, --institution and --country.") from error

    from emplan_ros.dataset import Dataset
    from emplan_ros.policy.weights_file import BEHAVIOR

    if BEHAVIOR.holds(Path(weights).expanduser()) or Dataset(dataset).has("lesson").any():
        if team or metric or traffic:
            raise InputError("A behaviour model's decisions give no submission or PDMS. Leave out those options.")
        from emplan_ros.training.behavior.evaluation import evaluate as evaluate_behavior

        print(evaluate_behavior(dataset, weights, output, split, device, questions, explanations))
        print(f"Report: {output / 'report.html'}")
        return

    from emplan_ros.training import evaluation

    result = evaluation.evaluate(dataset, weights, output, split, device, team, metric, traffic)
    print(result)
    if result.tables:
        print(f"Report: {output / 'report.html'}")
    if team:
        print(f"Submission: {output / 'submission.pkl'}")
