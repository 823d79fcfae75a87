"""`summary.json` and `report.html` of a set of drives."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import simplejpeg

from emplan_ros.core.files import write_summary
from emplan_ros.reports.drive_charts import chart_drive
from emplan_ros.reports.page import write_page
from emplan_ros.runs.drive.cases import tally
from emplan_ros.runs.drive.episode import EpisodeResult
from emplan_ros.sim.score import RED_LIGHT, summarise


def write_report(folder: Path, settings: Mapping[str, object], outcomes: Sequence[EpisodeResult]) -> dict[str, Any]:
    """Returns the summary."""
    routes = [
        {"name": outcome.name, "length_m": outcome.length_m, "driving_score": outcome.score.driving_score}
        | msgspec.to_builtins(outcome.score)
        | {"stops": outcome.stops, "faults": outcome.faults}
        | {"vetoes": outcome.vetoes, "cases": msgspec.to_builtins(outcome.cases)}
        | {"video": outcome.video, "backends": outcome.backends, "expert": msgspec.to_builtins(outcome.expert)}
        for outcome in outcomes
    ]
    stops, vetoes = _total(each.stops for each in outcomes), _total(each.vetoes for each in outcomes)
    cases = tally([case for outcome in outcomes for case in outcome.cases])
    scores = summarise([outcome.score for outcome in outcomes])
    experts = [outcome.expert for outcome in outcomes if outcome.expert]
    scores["expert"] = summarise(experts) if len(experts) == len(outcomes) else None
    summary = scores | {"stops": stops, "vetoes": vetoes, "cases": cases, "settings": settings, "routes": routes}
    incidents = [
        (outcome.name, infraction, simplejpeg.decode_jpeg(jpeg))
        for outcome in outcomes
        for infraction, jpeg in zip(outcome.score.infractions, outcome.pictures, strict=True)
    ]
    charts = {
        each.name: chart_drive(each.trace, [infraction.time_s for infraction in each.score.infractions])
        for each in outcomes
        if each.trace
    }
    write_page(folder / "report.html", "drive.html", incidents=incidents, charts=charts, **summary)
    write_summary(folder, summary)
    return summary


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))


def closing_words(folder: Path, summary: Mapping[str, Any]) -> str:
    examples = {(row["code"], row["source"]): row["text"] for route in summary["routes"] for row in route["faults"]}
    bound = "" if summary["interventions"] else "at least "
    but_for_lights = f"  but for the red lights: {summary['driving_score_but_for_lights']:.1f}"
    lines = [
        f"Driving score {summary['driving_score']:.1f} over {len(summary['routes'])} route(s): "
        f"route completion {summary['route_completion']:.1f}, "
        f"infraction score {summary['infraction_score']:.2f}, "
        f"{bound}{summary['miles_per_intervention']:.2f} miles per intervention.",
        *(f"  {kind}: {count}" for kind, count in summary["infractions"].items()),
        *([but_for_lights] if RED_LIGHT in summary["infractions"] else []),
        *(f"  the expert, on the same routes: {each['driving_score']:.1f}" for each in [summary["expert"]] if each),
        *(f"  {steps / 10:.1f} s of safe stop: {cause}" for cause, steps in summary["stops"].items()),
        *(f"    {code}: {source}: {text}" for (code, source), text in examples.items()),
        *(
            "  {}: {done} done of {safe} safe, {refused} refused of {unsafe} not safe".format(demand, **counts)
            for demand, counts in summary["cases"].items()
        ),
        *(f"  {steps / 10:.1f} s of veto: {reason}" for reason, steps in summary["vetoes"].items()),
        f"Report: {folder / 'report.html'}",
        *(f"Video: {folder / route['video']}" for route in summary["routes"] if route["video"]),
    ]
    return "\n".join(lines)
