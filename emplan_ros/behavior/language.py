"""The causal language model with LoRA. Each state is a token of its own, and only those can be its answer."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import peft
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from emplan_ros.behavior.config import BehaviorConfig
from emplan_ros.behavior.pretrained import first_layers, load
from emplan_ros.core.decision import PathState, SpeedState
from emplan_ros.core.errors import InputError


class LanguageModel(nn.Module):
    def __init__(self, config: BehaviorConfig, device: torch.device) -> None:
        super().__init__()
        self.vocabulary = load(transformers.AutoTokenizer, config.language_model)
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        sizes = first_layers(load(transformers.AutoConfig, config.language_model), config.language_layers)
        options = {"config": sizes, "dtype": dtype, "attn_implementation": "sdpa"}
        base = load(transformers.AutoModelForCausalLM, config.language_model, **options)
        lora = peft.LoraConfig(r=config.lora_rank, lora_alpha=2 * config.lora_rank, target_modules="all-linear")
        self._adapted: list[Any] = [peft.get_peft_model(base, lora)]  # in a list, or its weights would count twice
        self.model: Any = base
        # transformers has renamed the argument since its last release for Python 3.10.
        renamed = "cache" in inspect.signature(base.get_decoder().forward).parameters
        self._cache_name = "cache" if renamed else "past_key_values"
        width = base.get_input_embeddings().embedding_dim
        self.projector = nn.Sequential(nn.Linear(config.token_width, width), nn.GELU(), nn.Linear(width, width))
        # A state's token, as it is read and as it is said, starts as the mean of the words in its name.
        names = ([state.name.replace("_", " ").lower() for state in states] for states in (PathState, SpeedState))
        self.paths, self.speeds = (
            nn.Parameter(torch.stack([self.embed(self.ids(name)).mean(0) for name in each])) for each in names
        )
        self.to(device)

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}

    def restore(self, adapters: Mapping[str, Tensor]) -> None:
        """Take up what `trained` gave."""
        if {name: value.shape for name, value in self.trained().items()} != {
            name: value.shape for name, value in adapters.items()
        }:
            raise InputError(f"The trained parts do not fit the base model {self.model.name_or_path}. Restore it.")
        self.load_state_dict(adapters, strict=False)

    def merge(self) -> None:
        """Fold LoRA into the base weights, for inference."""
        self._adapted.pop().merge_and_unload()
        self.requires_grad_(False).eval()

    def ids(self, text: str) -> list[int]:
        """Of text that follows a word. What looks like a special token stays text."""
        spaced = f" {text}" if text else ""
        ids: list[int] = self.vocabulary.encode(spaced, add_special_tokens=False, split_special_tokens=True)
        return ids

    def opening(self, system_message: str) -> Tensor:
        return self.embed(self.vocabulary.encode(system_message))

    def embed(self, ids: Sequence[int]) -> Tensor:
        table = self.model.get_input_embeddings()
        embedded: Tensor = table(torch.tensor(ids, dtype=torch.long, device=table.weight.device)).float()
        return embedded

    def read(
        self, trunk: Tensor, branches: Sequence[Tensor] = (), cache: Any = None, parents: Sequence[int] = ()
    ) -> list[Tensor]:
        """The last hidden states of [n, width] embeddings, and of each of their alternative continuations.

        It is one pass in which each branch sees the cache, the trunk and itself. So a batch shares its system
        message and needs no padding, and a decision gets the speed for each path along with the path.
        `parents` gives, for each branch, the earlier one that it continues: counted from 1, as 0 is the trunk.
        """
        lengths, cached = [len(trunk), *map(len, branches)], cache.get_seq_length() if cache is not None else 0
        owners = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
        lineage = np.eye(len(lengths), dtype=bool)
        for part, parent in enumerate(parents or [0] * len(branches), 1):
            lineage[part] |= lineage[parent]
        sees = torch.from_numpy(lineage)[owners][:, owners].tril()
        sees = torch.cat([sees.new_ones(len(sees), cached), sees], 1).to(trunk.device)
        hidden = self.model.get_decoder()(
            inputs_embeds=torch.cat([trunk, *branches])[None].to(self.model.dtype),
            attention_mask=sees[None, None],
            position_ids=sees.sum(1)[None] - 1,
            use_cache=cache is not None,
            **{self._cache_name: cache},
        ).last_hidden_state
        return list(hidden[0].float().split(lengths))

    def word_logits(self, hidden: Tensor, among: list[int] | None = None) -> Tensor:
        """Of the whole vocabulary, or of these tokens."""
        head, hidden = self.model.get_output_embeddings(), hidden.to(self.model.dtype)
        if among is None:
            return torch.as_tensor(head(hidden)).float()
        return F.linear(hidden, head.weight[among], None if head.bias is None else head.bias[among]).float()
