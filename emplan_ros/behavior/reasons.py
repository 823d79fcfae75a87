"""The explanations that a model was taught for each decision. It chooses among them, so none can contradict it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from emplan_ros.core.decision import PathState, SpeedState

MOST_REASONS = 2000  # with more, the data's explanations are free text, which the model must write for itself


@dataclass(frozen=True, order=True)
class Reason:
    path: PathState
    speed: SpeedState
    text: str
    holds: bool = False  # for a STOP whose cause the planner cannot know: a request, or the room to pull out


def narrow(sentences: Sequence[list[int]], choose: Callable[[list[int], list[int]], int]) -> Iterator[list[int]]:
    """Greedy decoding among tokenised sentences, none the start of another. It yields the tokens that are settled.

    `choose` is asked only where they part. It gets the tokens since it was last asked, and those that may follow.
    """
    read = 0
    while True:
        said = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sentences, strict=False))]
        yield said
        if all(each == said for each in sentences):
            return
        token = choose(said[read:], sorted({each[len(said)] for each in sentences}))
        sentences, read = [each for each in sentences if each[len(said)] == token], len(said)
