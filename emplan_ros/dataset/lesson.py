"""What a sample holds for the behaviour model: more to sense, and the right reply to each kind of request."""

from dataclasses import dataclass

from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import Array


@dataclass(frozen=True)
class Answer:
    intent: str  # the kind of request
    instruction: str  # one wording of it
    path: PathState
    speed: SpeedState
    cause: str  # a name for the reason that the explanation gives
    granted: bool
    explanation: str
    lane: str = ""  # where a change is called for: "free", or taken "ahead", "alongside" or "behind"


@dataclass(frozen=True, eq=False)
class Lesson:
    """All the lessons of a dataset have the same intents, in the same order, and the same facts."""

    status: tuple[float, ...]  # from `percept_status`
    facts: dict[str, float]  # measures of the scene, which teach the visual tokens; NaN where one does not apply
    answers: tuple[Answer, ...]
    past: tuple[Array, ...] = ()  # the strips before the sample's own, oldest first
    cloud: Array | None = None  # float32 [N, 3] in the ego frame
    # As in a `Percept`.
    earlier_cloud: Array | None = None
    route: tuple[tuple[float, float], ...] | None = None
    imitation_speeds: tuple[float, ...] | None = None
    driven_for: str | None = (
        None  # the intent that the teacher was carrying out, if the moment is just as it was driven
    )
