"""The three things that are learnt, one after the other. Each gives the mean losses of a batch."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.language import LanguageModel
from emplan_ros.behavior.lidar import Distillation
from emplan_ros.behavior.prompt import QUESTION, check_instruction
from emplan_ros.behavior.tokenizer import Tokenizer
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.geometry import Array
from emplan_ros.core.rig import Rig
from emplan_ros.training.behavior.features import Batch, Features, Noise
from emplan_ros.training.behavior.recipe import BehaviorRecipe

_FACTS, _CAUSES, _WORDS, _INTENTS = 3.0, 0.5, 0.3, 0.3  # the weights of these losses; that of the states is 1
_STATE_RATE = 0.1  # a state's token meets hidden states far longer than itself, so it moves in smaller steps


class Objective(nn.Module, ABC):
    def __init__(self, features: Features, shares: Array) -> None:
        super().__init__()
        self.features, self.shares = features, shares / shares.sum()  # how often each lesson is drawn

    @abstractmethod
    def forward(self, batch: Batch, random: np.random.Generator) -> dict[str, Tensor]: ...

    def groups(self) -> list[dict[str, Any]]:
        """For the optimiser, each with its multiple of the learning rate."""
        return [{"params": list(self.parameters()), "multiple": 1.0}]


class Distilling(Objective):
    """Point clouds come with no text, so the LiDAR encoder learns to give what the image encoder gives."""

    def __init__(self, features: Features, tokenizer: Tokenizer, rig: Rig) -> None:
        super().__init__(features, np.ones(len(features.lessons)))
        assert tokenizer.lidar
        self.encoder = tokenizer.lidar.encoder
        self.loss = Distillation(tokenizer.config.sparse_transformer, tokenizer.whitening.basis.shape[1], rig)

    def forward(self, batch: Batch, random: np.random.Generator) -> dict[str, Tensor]:
        images, _, clouds = self.features(batch)
        return {"loss": self.loss(self.encoder(clouds), images[:, -1].mean(2))}


class Tokenizing(Objective):
    """A linear head answers every request at once from the last token, and another measures the scene.

    That is a hundred targets a lesson for a hundredth of the language model's cost.
    """

    def __init__(self, features: Features, tokenizer: Tokenizer, recipe: BehaviorRecipe) -> None:
        lessons = features.lessons
        weights = lessons.weights(recipe.balance, recipe.balance / 2)
        super().__init__(features, np.sqrt(weights.mean(1, dtype=np.float64)))
        self.tokenizer, self._noise = tokenizer, Noise(recipe.feature_noise)
        self._weights = weights / (len(lessons) * self.shares[:, None])
        names, causes = np.unique(lessons.causes, return_inverse=True)
        self._labels = np.stack([lessons.paths, lessons.speeds, lessons.granted, causes.reshape(weights.shape)], -1)
        self._classes = [len(PathState), len(SpeedState), 2, len(names)]
        facts = np.ma.masked_invalid(lessons.facts)
        self._facts = ((facts - facts.mean(0)) / (facts.std(0) + 1e-6)).filled(np.nan)
        self.answers = nn.Linear(tokenizer.config.token_width, weights.shape[1] * sum(self._classes))
        self.measures = nn.Linear(tokenizer.config.token_width, self._facts.shape[1])

    def forward(self, batch: Batch, random: np.random.Generator) -> dict[str, Tensor]:
        images, status, clouds = self.features(batch)
        self._noise.add_to(images, random)
        tokens = self.tokenizer(images, status, clouds)
        labels, weights, facts = (
            torch.from_numpy(each[batch.indices]).to(tokens.device)
            for each in (self._labels, self._weights, self._facts)
        )
        path, speed, granted, cause = (
            (F.cross_entropy(logits.transpose(1, 2), label, reduction="none") * weights.float()).mean()
            for logits, label in zip(self.logits(tokens), labels.unbind(-1), strict=True)
        )
        errors = F.smooth_l1_loss(
            self.measures(tokens.mean(1) + tokens[:, -1]), facts.nan_to_num(), reduction="none", beta=0.3
        )
        measured = (errors * facts.isfinite()).mean()
        loss = path + speed + _CAUSES * (granted + cause) + _FACTS * measured
        return {"loss": loss, "path": path, "speed": speed, "cause": cause, "facts": measured}

    def groups(self) -> list[dict[str, Any]]:
        trained = [value for value in self.tokenizer.parameters() if value.requires_grad]
        heads = [*self.answers.parameters(), *self.measures.parameters()]
        return [{"params": trained, "multiple": 1.0}, {"params": heads, "multiple": 0.5, "adam": True}]

    def logits(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """[B, intents, classes] of the path, the speed, whether it is granted, and the cause."""
        logits: Tensor = self.answers(tokens[:, -1]).float().unflatten(1, (-1, sum(self._classes)))
        return logits.split_with_sizes(self._classes, -1)


class Answering(Objective):
    """Next-token cross-entropy on the reply alone: the two states, and for some the explanation.

    The words seldom change the reply, so a linear head also asks for their intent, where each state is said.
    """

    def __init__(
        self, features: Features, tokenizer: Tokenizer, language: LanguageModel, recipe: BehaviorRecipe, opening: str
    ) -> None:
        self._weights = features.lessons.contrasts(recipe.balance)
        super().__init__(features, self._weights.sum(1))
        self.tokenizer, self.language = tokenizer.requires_grad_(False), language
        self.intents = nn.Linear(language.paths.shape[1], self._weights.shape[1])
        nn.init.zeros_(self.intents.weight)
        self._opening, self._explained, self._noise = opening, recipe.explained, Noise(recipe.feature_noise)

    def forward(self, batch: Batch, random: np.random.Generator) -> dict[str, Tensor]:
        language, weights = self.language, self._weights[batch.indices]
        intents = [random.choice(len(row), p=row / row.sum()) for row in weights]
        answers = [self.features.lessons.answers[at][intent] for at, intent in zip(batch.indices, intents, strict=True)]
        images, status, clouds = self.features(batch)
        self._noise.add_to(images, random)
        scenes = language.projector(self.tokenizer(images, status, clouds))
        turns, asked, words = [], [], []
        for answer, scene in zip(answers, scenes, strict=True):
            parts = [language.embed(language.ids(check_instruction(answer.instruction))), scene]
            asked.append(sum(map(len, parts)) - 1)
            parts.append(language.paths[answer.path, None])
            said = language.ids(answer.explanation) if random.random() < self._explained else []
            if said:
                parts += [language.speeds[answer.speed, None], language.embed(language.ids(QUESTION) + said)]
            words.append(said and [*said, language.vocabulary.eos_token_id])
            turns.append(torch.cat(parts))
        _, *hidden = language.read(language.opening(self._opening), turns)

        def loss(logits: Tensor, targets: list[int]) -> Tensor:
            labels = torch.tensor(targets, dtype=torch.long, device=logits.device)
            return F.cross_entropy(logits, labels, reduction="sum") / len(answers)

        states = torch.stack([turn[at : at + 2] for turn, at in zip(hidden, asked, strict=True)])
        path = loss(states[:, 0] @ language.paths.T, [answer.path for answer in answers])
        speed = loss(states[:, 1] @ language.speeds.T, [answer.speed for answer in answers])
        explaining = torch.cat([turn[len(turn) - len(said) :] for turn, said in zip(hidden, words, strict=True)])
        explanation = loss(language.word_logits(explaining), [word for said in words for word in said])
        intent = loss(self.intents(states).flatten(0, 1), np.repeat(intents, 2).tolist())
        total = path + speed + _WORDS * explanation + _INTENTS * intent
        return {"loss": total, "path": path, "speed": speed, "explanation": explanation, "intent": intent}

    def groups(self) -> list[dict[str, Any]]:
        trained = self.language.trained()
        states = [trained.pop("paths"), trained.pop("speeds"), *self.intents.parameters()]
        return [{"params": list(trained.values()), "multiple": 1.0}, {"params": states, "multiple": _STATE_RATE}]
