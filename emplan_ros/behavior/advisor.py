"""A percept and an instruction in, a decision out, and on request the reason for it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.encoder import ImageEncoder
from emplan_ros.behavior.language import LanguageModel
from emplan_ros.behavior.prompt import QUESTION, check_instruction
from emplan_ros.core.decision import Decision, PathState, SpeedState
from emplan_ros.core.device import choose_device
from emplan_ros.core.errors import InputError
from emplan_ros.core.geometry import Array
from emplan_ros.core.percept import Percept

MAX_EXPLANATION_TOKENS = 40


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
        self.encoder = ImageEncoder(checkpoint.config, self.device)
        self.tokenizer = copy.deepcopy(checkpoint.tokenizer).to(self.device).eval()
        self.language = LanguageModel(checkpoint.config, self.device)
        self.language.restore(checkpoint.adapters)
        self.language.merge()
        self._cache: Any = transformers.DynamicCache()
        with torch.inference_mode():
            self.language.read(self.language.opening(checkpoint.system_message), cache=self._cache)
        self._opening_length = self._cache.get_seq_length()
        self._instruction, self._prefix_length = "", self._opening_length
        self._seen: list[tuple[Array, Tensor]] = []
        self._turn: Tensor | None = None  # the last scene and its answer

    @torch.inference_mode()
    def decide(self, percept: Percept, instruction: str = "") -> Decision:
        self._turn = None
        language, instruction, scene = self.language, check_instruction(instruction), self.scene(percept)
        known = instruction == self._instruction
        words = language.embed([] if known else language.ids(instruction))
        prefix_length = self._prefix_length if known else self._opening_length + len(words)
        _crop(self._cache, prefix_length - len(words))
        self._instruction, self._prefix_length = "", self._opening_length  # in case this call fails
        asked, *answered = language.read(torch.cat([words, scene]), language.paths.split(1), self._cache)
        self._instruction, self._prefix_length = instruction, prefix_length
        paths, speeds = language.paths @ asked[-1], torch.cat(answered) @ language.speeds.T
        if not (paths.isfinite().all() and speeds.isfinite().all()):
            raise FloatingPointError("the behaviour model's output is not finite")
        path = PathState(int(paths.argmax()))
        speed = SpeedState(int(speeds[path].argmax()))
        self._turn = torch.cat([scene, language.paths[path, None], language.speeds[speed, None]])
        return Decision(percept.stamp_ns, path, speed)

    @torch.inference_mode()
    def scene(self, percept: Percept) -> Tensor:
        """[tokens, width] embeddings for the language model."""
        config = self.checkpoint.config
        if [strip.shape for strip in percept.strips] != [(*config.strip_size[::-1], 3)] * config.frames:
            raise InputError(f"The behaviour model takes {config.frames} strips of {config.strip_size} pixels.")
        if config.lidar and percept.cloud is None:
            raise InputError("These behaviour weights were trained with a LiDAR, and need a point cloud.")
        self._seen = [(strip.copy(), self._features(strip)) for strip in percept.strips]
        features = torch.stack([features for _, features in self._seen])
        status = torch.as_tensor(percept.status, dtype=torch.float32, device=self.device)
        clouds = None if percept.cloud is None else [percept.cloud]
        embedded: Tensor = self.language.projector(self.tokenizer(features[None], status[None], clouds)[0])
        return embedded

    def explain(self) -> str:
        """Why the last decision was made."""
        *_, whole = self.explaining()
        return whole

    def explaining(self) -> Iterator[str]:
        """The explanation so far, after each token. `decide` may be called in between."""
        if self._turn is None:
            raise InputError("There is no decision to explain yet.")
        with torch.inference_mode():
            cache = copy.deepcopy(self._cache)
            _crop(cache, self._prefix_length)
        return self._generate(self._turn, cache)

    @torch.inference_mode()
    def _generate(self, turn: Tensor, cache: Any) -> Iterator[str]:
        language, said = self.language, list[int]()
        unread = torch.cat([turn, language.embed(language.ids(QUESTION))])
        for _ in range(MAX_EXPLANATION_TOKENS):
            said.append(int(language.word_logits(language.read(unread, cache=cache)[0][-1]).argmax()))
            yield language.vocabulary.decode(said, skip_special_tokens=True).strip()
            if said[-1] == language.vocabulary.eos_token_id:
                return
            unread = language.embed(said[-1:])

    def _features(self, strip: Array) -> Tensor:
        known = next((features for seen, features in self._seen if np.array_equal(seen, strip)), None)
        return self.tokenizer.whitening(self.encoder(torch.tensor(strip))) if known is None else known


def _crop(cache: Any, length: int) -> None:
    for layer in cache.layers:  # which differ after a pass that failed
        if extra := layer.get_seq_length() - length:
            layer.crop(-extra)
