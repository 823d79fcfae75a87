"""The three things that are learnt, one after the other."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.checkpoint import BehaviorCheckpoint
from emplan_ros.behavior.language import LanguageModel
from emplan_ros.behavior.lidar import Distillation
from emplan_ros.behavior.measurements import PLANNER_SIZE
from emplan_ros.behavior.prompt import QUESTION, check_instruction
from emplan_ros.behavior.tokenizer import Tokenizer
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.training.behavior.features import Features, LessonBatch, TokenizerInputs
from emplan_ros.training.behavior.mirror import MIRRORED_PATHS, swapped_order
from emplan_ros.training.behavior.recipe import BehaviorRecipe

_FACTS, _CAUSES, _WORDS, _HEADS = 8.0, 0.5, 0.1, 0.3  # the weights of these losses; that of the states is 1
_SPEED_CHANGES = 3.0  # weigh so much more than the other facts, since the speed states are thresholds on them
_LANE_WEIGHTS = 3.0, 6.0  # of an answer whose lane is free, and of one whose lane is taken
_WITHOUT_PLANNER = 0.15  # the share of the lessons in which it says nothing
_WORDINGS = 2  # of each request in a pass
_STATE_RATE = 0.1  # a state's token meets hidden states far longer than itself, so it moves in smaller steps


class BehaviorObjective(nn.Module, ABC):
    mirror = False  # whether half of its lessons are mirrored

    def __init__(self, features: Features, shares: Array) -> None:
        super().__init__()
        self.features, self.shares = features, shares / shares.sum()  # how often each lesson is drawn
        self.bf16 = False

    def forward(self, batch: LessonBatch, random: np.random.Generator) -> dict[str, Tensor]:
        """Sums over the batch."""
        with torch.autocast(self.features.device.type, torch.bfloat16, self.bf16):
            return {name: len(batch.indices) * mean.float() for name, mean in self.losses(batch, random).items()}

    @abstractmethod
    def losses(self, batch: LessonBatch, random: np.random.Generator) -> dict[str, Tensor]:
        """Means over the batch: of the weighted `loss`, and of each term."""

    def groups(self) -> list[dict[str, Any]]:
        """For the optimiser, each with its multiple of the learning rate."""
        return [{"params": list(self.parameters()), "multiple": 1.0}]


class LidarObjective(BehaviorObjective):
    """Point clouds come with no text, so the LiDAR encoder learns to give what the image encoder gives."""

    def __init__(self, features: Features, tokenizer: Tokenizer, rig: Rig) -> None:
        super().__init__(features, np.ones(len(features.lessons)))
        assert tokenizer.lidar
        self.encoder = tokenizer.lidar.encoder
        self.loss = Distillation(tokenizer.config.sparse_transformer, tokenizer.whitening.basis.shape[1], rig)

    def losses(self, batch: LessonBatch, random: np.random.Generator) -> dict[str, Tensor]:
        images, *_, clouds = self.features(batch)
        return {"loss": self.loss(self.encoder(clouds), images[:, -1].mean(2))}


class InputNoise:
    """Noise on frozen features, or each picture is learnt by heart; and a planner that is silent at times."""

    def __init__(self, recipe: BehaviorRecipe) -> None:
        self._config, self._size, self._pool = recipe.behavior, recipe.feature_noise, torch.empty(0)

    def __call__(self, inputs: TokenizerInputs, random: np.random.Generator) -> TokenizerInputs:
        images, _, measured, _ = inputs
        if self._config.planner_speeds:
            measured[np.flatnonzero(random.random(len(measured)) < _WITHOUT_PLANNER), -PLANNER_SIZE:] = 0
        if self._config.encoder:
            count = images[0].numel()
            if len(self._pool) == 0:  # fresh numbers would cost more than the step itself
                self._pool = torch.randn(8 * count, generator=torch.Generator().manual_seed(0)).to(images.device)
            for row, first in zip(images, random.integers(7 * count, size=len(images)), strict=True):
                row.add_(self._pool[first : first + count].view_as(row), alpha=self._size)
        return inputs


class TokenizerObjective(BehaviorObjective):
    """A linear head answers every request at once from the last token, and another measures the scene.

    That is a hundred targets a lesson for a hundredth of the language model's cost.
    """

    def __init__(self, features: Features, tokenizer: Tokenizer, recipe: BehaviorRecipe) -> None:
        lessons = features.lessons
        weights = lessons.weights(recipe.balance, recipe.balance / 2)
        weights = np.select([lessons.lanes == "free", lessons.taken], _LANE_WEIGHTS, weights)
        super().__init__(features, np.sqrt(weights.mean(1, dtype=np.float64)))
        self.tokenizer, self._corrupt, self.mirror = tokenizer, InputNoise(recipe), recipe.mirror
        weights = weights / weights.mean() / (len(lessons) * self.shares[:, None])
        names, causes = np.unique(lessons.causes, return_inverse=True)
        labels = np.stack([lessons.paths, lessons.speeds, lessons.granted, causes.reshape(weights.shape)], -1)
        # Each is [2, lessons, ...]: as it is, and mirrored.
        intents = swapped_order([answer.intent for answer in lessons.answers[0]])
        self._weights, self._labels = (np.stack([each, each[:, intents]]) for each in (weights, labels))
        self._labels[1, ..., 0] = MIRRORED_PATHS[self._labels[1, ..., 0]]
        facts = np.ma.masked_invalid([lessons.facts, lessons.facts[:, swapped_order(lessons.fact_names)]])
        self._facts = ((facts - facts.mean((0, 1))) / (facts.std((0, 1)) + 1e-6)).filled(np.nan)
        changes = [_SPEED_CHANGES if name.startswith("speed_change") else 1.0 for name in lessons.fact_names]
        self.fact_weights = nn.Buffer(torch.tensor(changes))
        self._classes = [len(PathState), len(SpeedState), 2, len(names)]
        self.answers = nn.Linear(tokenizer.config.token_width, len(intents) * sum(self._classes))
        self.measures = nn.Linear(tokenizer.config.token_width, len(changes))

    def losses(self, batch: LessonBatch, random: np.random.Generator) -> dict[str, Tensor]:
        torch.manual_seed(random.integers(2**31))  # so that a run that resumes has the same dropout
        tokens = self.tokenizer(*self._corrupt(self.features(batch), random))
        labels, weights, facts = (
            torch.from_numpy(each[batch.mirrored, batch.indices]).to(tokens.device)
            for each in (self._labels, self._weights, self._facts)
        )
        path, speed, granted, cause = (
            (F.cross_entropy(logits.transpose(1, 2), label, reduction="none") * weights.float()).mean()
            for logits, label in zip(self.logits(tokens), labels.unbind(-1), strict=True)
        )
        errors = F.smooth_l1_loss(
            self.measures(tokens.mean(1) + tokens[:, -1]), facts.nan_to_num(), reduction="none", beta=0.1
        )
        measured = (errors * facts.isfinite() * self.fact_weights).mean()
        loss = path + speed + _CAUSES * (granted + cause) + _FACTS * measured
        return {"loss": loss, "path": path, "speed": speed, "cause": cause, "facts": measured}

    def groups(self) -> list[dict[str, Any]]:
        trained = [value for value in self.tokenizer.parameters() if value.requires_grad]
        heads = [*self.answers.parameters(), *self.measures.parameters()]
        return [{"params": trained, "multiple": 1.0}, {"params": heads, "multiple": 0.5, "adam": True}]

    @torch.no_grad()
    def hand_over(self, projector: nn.Linear) -> None:
        """Start a layer from the head's answers, which the language model's few steps would not find again."""
        weights = self.answers.weight.unflatten(0, (-1, sum(self._classes))).split_with_sizes(self._classes, 1)
        rows = torch.cat([(each - each.mean(1, keepdim=True)).flatten(0, 1) for each in weights])
        rows = (rows / rows.norm(dim=1).mean())[: projector.out_features // 2]
        projector.weight[: len(rows)] = rows

    def logits(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """[B, intents, classes] of the path, the speed, whether it is granted, and the cause."""
        logits: Tensor = self.answers(tokens[:, -1]).float().unflatten(1, (-1, sum(self._classes)))
        return logits.split_with_sizes(self._classes, -1)


class LanguageObjective(BehaviorObjective):
    """Next-token cross-entropy on the reply alone: the two states, and for some the explanation.

    Most tokens of a prompt are its words, so the lessons of a pass share a few wordings of each request. The words
    seldom change the reply, and few replies are explained, so linear heads also ask for the intent and the cause.
    """

    def __init__(self, features: Features, start: BehaviorCheckpoint, language: LanguageModel, recipe: BehaviorRecipe):
        lessons = features.lessons
        self._weights = lessons.contrasts(recipe.balance)
        self._weights *= np.select([lessons.lanes == "free", lessons.taken], _LANE_WEIGHTS, 1.0)
        super().__init__(features, self._weights.sum(1))
        self.tokenizer, self.language = start.tokenizer.requires_grad_(False), language
        names, causes = np.unique(lessons.causes, return_inverse=True)
        self._causes, self._classes = causes.reshape(self._weights.shape), [self._weights.shape[1], len(names)]
        self.heads = nn.Linear(language.paths.shape[1], sum(self._classes))
        nn.init.zeros_(self.heads.weight)
        self._opening, self._recipe, self._corrupt = start.system_message, recipe, InputNoise(recipe)
        # A model that chooses among its reasons need only tell their words apart.
        words = {word for reason in start.reasons for word in language.ids(reason.text)}
        self._words = sorted({*words, language.vocabulary.eos_token_id}) if words else None

    def losses(self, batch: LessonBatch, random: np.random.Generator) -> dict[str, Tensor]:
        language, count = self.language, min(self._recipe.requests, self._classes[0])
        drawn = [random.choice(len(row), count, False, row / row.sum()) for row in self._weights[batch.indices]]
        rows, intents = np.repeat(np.arange(len(drawn)), count), np.concatenate(drawn)
        lessons = batch.indices[rows]
        answers = [self.features.lessons.answers[at][intent] for at, intent in zip(lessons, intents, strict=True)]
        _, first, parents = np.unique(intents * _WORDINGS + rows % _WORDINGS, return_index=True, return_inverse=True)
        wordings = [language.embed(language.ids(check_instruction(answers[at].instruction))) for at in first]
        scenes = language.projector(self.tokenizer.eval()(*self._corrupt(self.features(batch), random)))
        paths, speeds = [answer.path for answer in answers], [answer.speed for answer in answers]
        turns, words = list(torch.cat([scenes[rows], language.paths[paths, None]], 1)), {}
        for at in np.flatnonzero(random.random(len(answers)) < self._recipe.explained):
            said = language.ids(answers[at].explanation)
            reply = language.speeds[speeds[at], None], language.embed(language.ids(QUESTION) + said)
            turns[at], words[at] = torch.cat([turns[at], *reply]), [*said, language.vocabulary.eos_token_id]
        tree = [0] * len(wordings) + (parents + 1).tolist()
        hidden = language.read(language.opening(self._opening), wordings + turns, parents=tree)[-len(turns) :]

        def loss(logits: Tensor, targets: "Sequence[int] | Array", count: float = len(answers)) -> Tensor:
            labels = torch.tensor(targets, dtype=torch.long, device=logits.device)
            return F.cross_entropy(logits, labels, reduction="sum") / count

        states = torch.stack([turn[scenes.shape[1] - 1 :][:2] for turn in hidden])
        path, speed = loss(states[:, 0] @ language.paths.T, paths), loss(states[:, 1] @ language.speeds.T, speeds)
        explaining = torch.cat([hidden[0][:0], *(hidden[at][-len(said) :] for at, said in words.items())])
        targets = [word for said in words.values() for word in said]
        targets = [self._words.index(word) for word in targets] if self._words else targets
        explanation = loss(language.word_logits(explaining, self._words), targets, max(len(words), 1))
        # Centred, since what all hidden states share is far longer than what tells them apart.
        intent, cause = (
            loss(logits, np.repeat(labels, 2))
            for logits, labels in zip(
                self.heads(F.layer_norm(states - states.mean(0), states.shape[-1:]))
                .flatten(0, 1)
                .split(self._classes, 1),
                (intents, self._causes[lessons, intents]),
                strict=True,
            )
        )
        total = path + speed + _WORDS * explanation + _HEADS * (intent + cause)
        return {"loss": total, "path": path, "speed": speed, "explanation": explanation, "intent": intent}

    def groups(self) -> list[dict[str, Any]]:
        trained = self.language.trained()
        states = [trained.pop("paths"), trained.pop("speeds")]
        others = [*trained.values(), *self.heads.parameters()]
        return [{"params": others, "multiple": 1.0}, {"params": states, "multiple": _STATE_RATE}]
