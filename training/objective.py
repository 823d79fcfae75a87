"""One pass of either stage: augment, propose, label, and weigh the terms that the data allows."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor, nn

from emplan_ros.core.errors import InputError
from emplan_ros.core.plan import HEADS
from emplan_ros.policy.checkpoint import Checkpoint
from emplan_ros.policy.config import PolicyConfig
from emplan_ros.policy.model import Output, Policy
from emplan_ros.policy.reward import log_scores, reward
from emplan_ros.scoring import Scene
from emplan_ros.training import losses
from emplan_ros.training.augment import Augmenter, mirror, mirror_poses
from emplan_ros.training.batches import PolicyBatch, Samples
from emplan_ros.training.labels import Labels, choose, label
from emplan_ros.training.machine import Stopwatch
from emplan_ros.training.recipe import Recipe

RULES = HEADS[1:]
STAGE_TWO = ("reward", "kto")
NEED_SCENES = (*RULES, *STAGE_TWO, "high_scoring")
REWARD_FLOOR = 1e-3
KEEP = {"kept_scores": 4.0}  # the term that holds the rule scores where no scene can train them, and its weight


def allowed_terms(recipe: Recipe, config: PolicyConfig, samples: Samples) -> tuple[dict[str, float], list[str]]:
    """The weight of each term that is trained, and the names of those that are asked for but have no data."""
    asked = asdict(recipe.losses)
    scores = asked.pop("scores")
    asked |= {head: scores * asked[head] for head in HEADS}
    if not config.offsets:
        asked |= {"trajectory": 0, "high_scoring": 0}
    lacking = [*(() if samples.has_bev else ("map",)), *(() if samples.has_scenes else NEED_SCENES)]
    dropped = [name for name in lacking if asked[name]]
    if any(name in dropped for name in STAGE_TWO):
        raise InputError(
            "Stage II needs scenes to score, and the data has none. Use bags with a LiDAR, NAVSIM or the simulator."
        )
    terms = {name: weight for name, weight in asked.items() if weight and name not in dropped}
    if not terms.keys() & {*HEADS, *STAGE_TWO}:
        raise InputError("With this recipe and data no score is trained, so no plan could be chosen. Check `losses`.")
    return terms, dropped


def keeps_its_scores(start: Checkpoint, samples: Samples) -> bool:
    """Data without scenes would cost weights their rule scores, and so their safe stop.

    A class picture means the same on any vehicle, so what the weights made of one before is still right.
    """
    return start.policy.config.segmenter and start.heads == HEADS and not samples.has_scenes


class PolicyObjective(nn.Module):
    """`reference` is the frozen policy that KTO compares with, or whose rule scores are kept."""

    def __init__(
        self, policy: Policy, reference: Policy | None, recipe: Recipe, terms: dict[str, float], samples: Samples
    ) -> None:
        super().__init__()
        self.policy, self.reference, self.recipe, self.terms = policy, reference, recipe, terms
        self.vehicle = samples.vehicle
        self.augmenter = Augmenter(recipe.augment, samples.rig, policy.config.strip_size, policy.config.segmenter)
        self.is_stage_two = bool(terms.keys() & set(STAGE_TWO))
        self.heads = tuple(head for head in HEADS if head in terms or terms.keys() & {*STAGE_TWO, *KEEP})
        self.bf16 = False
        self.label_time = Stopwatch()
        # DDP waits for a gradient of every weight that asks for one.
        policy.map_head.requires_grad_("map" in terms)
        if not terms.keys() & {"trajectory", "high_scoring"}:
            if policy.offset_head is not None:
                policy.offset_head.requires_grad_(False)
            if policy.rescoring_decoder is not None:
                policy.encoder.requires_grad_(False)
                policy.decoder.requires_grad_(False)

    def forward(self, batch: PolicyBatch, scenes: Sequence[Scene | None]) -> dict[str, Tensor]:
        """Sums over the batch: of the weighted `loss`, of each term, and of the sizes of KTO's sets."""
        mirrored = batch.augmentation_draws[:, -1] < self.recipe.augment.mirror
        seen = mirror(batch, mirrored) if self.recipe.augment.mirror else batch
        output, reference_logits, distances, chosen = self.propose(seen)
        labels = None
        if self.terms.keys() & set(NEED_SCENES):
            with self.label_time(distances.device):
                poses = mirror_poses(output.poses.detach(), mirrored)  # back into the scene as it was
                labels = label(poses, chosen, batch, scenes, self.recipe.labels, self.vehicle)
        return self.weigh(seen, output, reference_logits, distances, labels)

    def train(self, mode: bool = True) -> "PolicyObjective":
        super().train(mode)
        frozen = self.recipe.freeze_batch_norm and self.recipe.weights != "scratch"
        for module in self.policy.modules():
            if frozen and isinstance(module, nn.BatchNorm2d):
                module.eval()
        if self.reference is not None:
            self.reference.eval()
        return self

    def compile_parts(self) -> None:
        """All but the labels, whose shapes change from step to step."""
        for name in ("propose", "weigh"):
            setattr(self, name, torch.compile(getattr(self, name), dynamic=False))

    def propose(self, batch: PolicyBatch) -> tuple[Output, Tensor | None, Tensor, Tensor | None]:
        """The policy's output, the reference's logits, the distances to the expert and the candidates to label."""
        strip, status = self.augmenter(batch.strip, batch.status, batch.augmentation_draws)
        with torch.autocast(strip.device.type, torch.bfloat16, self.bf16):
            output = self.policy(strip, status, with_map="map" in self.terms)
            reference_logits = None if self.reference is None else self.reference(strip, status).logits
        distances = losses.distances(output.poses.detach(), batch.expert, batch.expert_known)
        count, chosen = self.recipe.labels.candidates, None
        if count is not None and count < distances.shape[1]:
            ranking = reward(log_scores(output.logits.detach()), self.recipe.reward, self.heads)
            chosen = choose(distances, ranking, batch.label_draws, count)
        return output, reference_logits, distances, chosen

    def weigh(
        self,
        batch: PolicyBatch,
        output: Output,
        reference_logits: Tensor | None,
        distances: Tensor,
        labels: Labels | None,
    ) -> dict[str, Tensor]:
        targets, (poses, logits, map_logits) = self.recipe.targets, output
        log_imitation = losses.imitation_target(distances, targets.temperature_m)
        values = {"imitation": losses.imitation_loss(logits[..., 0], log_imitation)}
        if "trajectory" in self.terms:
            winners = min(targets.nearest_anchors, poses.shape[1])
            values["trajectory"] = losses.trajectory_loss(
                poses, self.policy.anchors, batch.expert, batch.expert_known, winners, targets.heading_m
            )
        if map_logits is not None:
            values["map"] = losses.map_loss(map_logits, batch.bev, targets.map_people) * batch.has_bev
        if "kept_scores" in self.terms and reference_logits is not None:
            values["kept_scores"] = losses.kept_scores_loss(logits[..., 1:], reference_logits[..., 1:])
        if labels is not None:
            known = labels.judged.all(-1)
            rules = losses.rule_losses(logits[..., 1:], labels.rules, labels.judged, targets.focal_gamma)
            values.update(dict(zip(RULES, rules.unbind(1), strict=True)))  # torch 2.5 cannot compile |=
            if "high_scoring" in self.terms:
                count = min(targets.high_scoring, poses.shape[1])
                values["high_scoring"] = losses.high_scoring_loss(poses, labels.pdms, known, count)
            if self.is_stage_two:
                true = self._reward(torch.cat([log_imitation[..., None], labels.rules.log()], -1))
                predicted = self._reward(log_scores(logits))
                values["reward"] = losses.reward_loss(predicted, true, known)
                if reference_logits is not None:
                    sets = losses.preference_sets(true, distances, known, self.recipe.kto)
                    reference = self._reward(log_scores(reference_logits))
                    values["kto"] = losses.kto_loss(predicted, reference, sets, self.recipe.kto)
                    for name, members in zip(("desirable", "undesirable", "reference"), sets, strict=True):
                        values[f"{name}_set"] = members.sum(1).float()
        sums = {name: value.sum() for name, value in values.items()}
        return {"loss": torch.stack([weight * sums[name] for name, weight in self.terms.items()]).sum(), **sums}

    def _reward(self, logs: Tensor) -> Tensor:
        return reward(logs, self.recipe.reward, floor=REWARD_FLOOR)
