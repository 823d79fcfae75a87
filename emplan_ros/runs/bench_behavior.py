"""The speed of a decision: the advisor beside transformers' `generate` on the whole prompt, in one run."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emplan_ros.behavior.advisor import Advisor
from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.cloud import thin
from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.observation import Command
from emplan_ros.core.percept import Percept, percept_status
from emplan_ros.dataset import Dataset
from emplan_ros.runs.bench import TimedCase, machine_facts, time_in_turns
from emplan_ros.sim.instructions import Intent, wordings
from emplan_ros.training.behavior.fit import require_fit
from emplan_ros.training.behavior.lessons import percept_of

QUESTIONS = 2 * len(Intent)
Decider = Callable[[Percept, str], Decision]


class PlainGeneration:
    """What one would write first. It adds the states' tokens to the vocabulary of the advisor's own model."""

    def __init__(self, advisor: Advisor) -> None:
        self.advisor, language = advisor, advisor.language
        self.first = language.model.get_input_embeddings().num_embeddings
        states = torch.cat([language.paths, language.speeds])
        language.model.resize_token_embeddings(self.first + len(states), mean_resizing=False)
        with torch.no_grad():
            for table in (language.model.get_input_embeddings(), language.model.get_output_embeddings()):
                table.weight[self.first :] = states
        self.allowed = [ids.tolist() for ids in np.split(self.first + np.arange(len(states)), [len(PathState)])]

    @torch.inference_mode()
    def decide(self, percept: Percept, instruction: str) -> Decision:
        """The scene's tokens are the advisor's, with its cache of strips, so that only the decoding differs."""
        advisor, language = self.advisor, self.advisor.language
        words = language.opening(advisor.checkpoint.system_message), language.embed(language.ids(instruction))
        prompt = torch.cat([*words, advisor.scene(percept)])[None].to(language.model.dtype)
        path, speed = language.model.generate(
            inputs_embeds=prompt,
            attention_mask=prompt.new_ones(prompt.shape[:2], dtype=torch.long),
            prefix_allowed_tokens_fn=lambda _, said: self.allowed[len(said)],
            max_new_tokens=2,
            do_sample=False,
        )[0].tolist()
        return Decision(percept.stamp_ns, PathState(path - self.first), SpeedState(self.allowed[1].index(speed)))


def bench_behavior(weights: str, device: str, dataset: Path | None, seconds: float) -> dict[str, Any]:
    """Milliseconds from strips to a decision, where one strip is new, and how often the two paths answer alike."""
    checkpoint = BehaviorCheckpoint.load(weights)
    percepts = _recorded(checkpoint, Dataset(dataset)) if dataset else _invented(checkpoint)
    instructions = [wordings(intent, "test")[turn] for turn in range(QUESTIONS // len(Intent)) for intent in Intent]
    questions = list(zip(percepts, instructions, strict=False))
    advisor = Advisor(checkpoint, device)
    decisions = [advisor.decide(*question) for question in questions]
    summary, plain = machine_facts(advisor.device), PlainGeneration(advisor)
    alike = sum(plain.decide(*question) == decision for question, decision in zip(questions, decisions, strict=True))

    def case(decide: Decider, instructed: bool) -> TimedCase:
        turns = itertools.cycle(questions)

        def after_the_decision_before() -> Callable[[], object]:
            percept, instruction = next(turns)
            before = replace(percept, strips=[255 - percept.strips[-1], *percept.strips[:-1]])
            advisor.decide(before, instruction if instructed else "")
            return partial(decide, percept, instruction)

        return after_the_decision_before

    cases = {
        ("decision", "plain"): case(plain.decide, instructed=True),
        ("decision", "tuned"): case(advisor.decide, instructed=True),
        ("decision_on_a_new_instruction", "tuned"): case(advisor.decide, instructed=False),
    }
    times = time_in_turns(cases, seconds)
    return summary | {
        "model": weights,
        "milliseconds": times,
        "decision_speedup": round(times["decision"]["plain"]["median"] / times["decision"]["tuned"]["median"], 2),
        "decisions_per_s": round(1e3 / times["decision"]["tuned"]["median"], 2),
        "questions": len(questions),
        "answered_alike": alike,
        "distinct_answers": len(set(decisions)),
    }


def _recorded(checkpoint: BehaviorCheckpoint, dataset: Dataset) -> Iterator[Percept]:
    count = len(dataset.lessons())
    require_fit(dataset, checkpoint.config, checkpoint.rig)
    return (percept_of(dataset[row]) for row in np.linspace(0, count - 1, QUESTIONS, dtype=int))


def _invented(checkpoint: BehaviorCheckpoint) -> Iterator[Percept]:
    config, random = checkpoint.config, np.random.default_rng(0)
    while True:
        strips = random.integers(256, size=(config.frames, *config.strip_size[::-1], 3), dtype=np.uint8)
        cloud, earlier = (thin(random.normal(0, [8, 8, 1], (20_000, 3))) for _ in range(2))
        yield Percept(0, list(strips), percept_status(random.uniform(0, 12), Command.FORWARD, 0, 100), cloud, earlier)
