"""A percept and an instruction in, a decision out, and on request the reason for it."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.encoder import ImageEncoder
from emplan_ros.behavior.language import LanguageModel
from emplan_ros.behavior.measurements import measure
from emplan_ros.behavior.prompt import QUESTION, check_instruction
from emplan_ros.behavior.reasons import Reason, narrow
from emplan_ros.behavior.tokenizer import views_of
from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.device import choose_device
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import Percept

MAX_EXPLANATION_TOKENS = 40


class _Turn(NamedTuple):
    prefix: Any  # the cache of the system message and the instruction
    scene: Tensor
    path: PathState
    speed: SpeedState


class Advisor:
    """The system message and the instruction are read once, and so is each strip."""

    def __init__(
        self, checkpoint: BehaviorCheckpoint, device: str | torch.device = "auto", threads: int | None = None
    ) -> None:
        if not checkpoint.adapters:
            raise InputError("These weights have only a tokenizer, and cannot answer. Train with `language.steps`.")
        if threads:
            torch.set_num_threads(threads)
        self.checkpoint, self.device = checkpoint, choose_device(device)
        self.encoder = ImageEncoder(checkpoint.config, self.device) if checkpoint.config.encoder else None
        self.tokenizer = copy.deepcopy(checkpoint.tokenizer).to(self.device).eval()
        self.language = language = LanguageModel(checkpoint.config, self.device)
        language.restore(checkpoint.adapters)
        language.merge()
        self._opening: Any = transformers.DynamicCache()
        with torch.inference_mode():
            language.read(language.opening(checkpoint.system_message), cache=self._opening)
        self._instruction, self._prefix = "", self._opening  # the last instruction, and the cache after it
        self._reasons: dict[tuple[int, int], dict[tuple[int, ...], Reason]] = defaultdict(dict)  # by states and tokens
        for reason in checkpoint.reasons:
            tokens = *language.ids(reason.text), language.vocabulary.eos_token_id
            self._reasons[reason.path, reason.speed][tokens] = reason
        self._seen: list[tuple[Array, Tensor]] = []
        self._turn: _Turn | None = None  # the last

    @torch.inference_mode()
    def decide(self, percept: Percept, instruction: str = "") -> Decision:
        """A STOP is withdrawn where the planner would go, unless the model's own reason for it is one that holds.

        So a car that the model stops by mistake is not kept there for ever.
        """
        self._turn = None
        language, prefix, scene = self.language, self._after(check_instruction(instruction)), self.scene(percept)
        asked, *answered = language.read(scene, language.paths.split(1), copy.deepcopy(prefix))
        paths, speeds = language.paths @ asked[-1], torch.cat(answered) @ language.speeds.T
        if not (paths.isfinite().all() and speeds.isfinite().all()):
            raise FloatingPointError("the behaviour model's output is not finite")
        path = PathState(int(paths.argmax()))
        turn = _Turn(prefix, scene, path, SpeedState(int(speeds[path].argmax())))
        if turn.speed == SpeedState.STOP and percept.planner_goes and self._may_withdraw(turn):
            turn = turn._replace(speed=SpeedState.ACCELERATE)  # which leaves the pace to the planner
        self._turn = turn
        return Decision(percept.stamp_ns, turn.path, turn.speed)

    @torch.inference_mode()
    def scene(self, percept: Percept) -> Tensor:
        """[tokens, width] embeddings for the language model."""
        config = self.checkpoint.config
        if [strip.shape for strip in percept.strips] != [(*config.strip_size[::-1], 3)] * config.frames:
            raise InputError(f"The behaviour model takes {config.frames} strips of {config.strip_size} pixels.")
        if config.needs_lidar and percept.cloud is None:
            raise InputError("These behaviour weights were trained with a LiDAR, and need a point cloud.")
        if config.lane_ranges and percept.earlier_cloud is None:
            raise InputError("These behaviour weights see motion in two point clouds. Give `earlier_cloud` too.")
        self._seen = [(views, self._features(views)) for views in views_of(percept.strips, config)]
        features = torch.stack([features for _, features in self._seen])
        status, measured = (
            torch.as_tensor(each[None], dtype=torch.float32, device=self.device)
            for each in (percept.status, measure(percept, config))
        )
        clouds = None if percept.cloud is None else [percept.cloud]
        embedded: Tensor = self.language.projector(self.tokenizer(features[None], status, measured, clouds)[0])
        return embedded

    def explain(self) -> str:
        """Why the last decision was made."""
        *_, whole = self.explaining()
        return whole

    def explaining(self) -> Iterator[str]:
        """The explanation so far, after each pass of the language model. `decide` may be called in between."""
        if self._turn is None:
            raise InputError("There is no decision to explain yet.")
        decode = self.language.vocabulary.decode
        return (decode(said, skip_special_tokens=True).strip() for said in self._generate(self._turn))

    def _after(self, instruction: str) -> Any:
        """The cache of the system message and an instruction. Readers copy it, since reading adds to a cache."""
        if instruction != self._instruction:
            prefix = copy.deepcopy(self._opening)
            if instruction:
                self.language.read(self.language.embed(self.language.ids(instruction)), cache=prefix)
            self._instruction, self._prefix = instruction, prefix
        return self._prefix

    def _may_withdraw(self, turn: _Turn) -> bool:
        if not (reasons := self._reasons[turn.path, turn.speed]):
            return False
        *_, said = self._generate(turn)
        return not reasons[tuple(said)].holds

    @torch.inference_mode()
    def _generate(self, turn: _Turn) -> Iterator[list[int]]:
        language, cache = self.language, copy.deepcopy(turn.prefix)
        states = language.paths[turn.path, None], language.speeds[turn.speed, None]
        unread = [turn.scene, *states, language.embed(language.ids(QUESTION))]

        def choose(tokens: list[int], among: list[int] | None = None) -> int:
            hidden = language.read(torch.cat([*unread, language.embed(tokens)]), cache=cache)[0][-1]
            unread.clear()
            best = int(language.word_logits(hidden, among).argmax())
            return among[best] if among else best

        if reasons := self._reasons[turn.path, turn.speed]:
            yield from narrow([list(tokens) for tokens in reasons], choose)
            return
        said = list[int]()
        while len(said) < MAX_EXPLANATION_TOKENS and language.vocabulary.eos_token_id not in said:
            said.append(choose(said[-1:]))
            yield said

    def _features(self, views: Array) -> Tensor:
        if self.encoder is None:
            return torch.from_numpy(views).to(self.device)
        known = next((features for seen, features in self._seen if np.array_equal(seen, views)), None)
        return self.tokenizer.whitening(self.encoder(torch.from_numpy(views))) if known is None else known
