"""How alike explanations and their references are, by the metrics of image captioning."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

import sacrebleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor

NO_METEOR = "There is no METEOR, which needs a working Java. On Debian or Ubuntu: sudo apt install default-jre-headless"


def text_scores(said: Sequence[str], references: Sequence[str]) -> dict[str, float | None]:
    """Times 100, over lower-case words without punctuation, as COCO scores captions. Without Java, METEOR is None."""
    said, references = ([" ".join(re.findall(r"\w+", text.lower())) for text in texts] for texts in (said, references))
    truths, guesses = ({row: [text] for row, text in enumerate(texts)} for texts in (references, said))
    return {
        "bleu_4": sacrebleu.corpus_bleu(said, [references], tokenize="none").score,
        "cider": 100 * float(Cider().compute_score(truths, guesses)[0]),
        "meteor": _meteor(truths, guesses),
    }


class _Meteor(Meteor):  # type: ignore[misc]
    def __del__(self) -> None:
        """The library's waits for ever for a lock that an error or Ctrl-C has left taken."""


def _meteor(truths: dict[int, list[str]], guesses: dict[int, list[str]]) -> float | None:
    if shutil.which("java"):
        meteor = _Meteor()
        with suppress(BrokenPipeError, ValueError), meteor.meteor_p:  # Java ends when its input is closed
            return 100 * float(meteor.compute_score(truths, guesses)[0])
    return None
