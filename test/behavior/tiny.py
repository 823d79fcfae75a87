"""Base models of a few thousand random weights, saved as Hugging Face folders, and a recipe that uses them."""

import json

import pytest
import torch

from emplan_ros.behavior.prompt import QUESTION, SYSTEM_MESSAGE

WORDS = "Go left now . Go right now . Stop ! The light is red green , so I stop go ."


def tiny_recipe(folder):
    """The path of a recipe file, which is written to the folder along with the models."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import ByteLevelBPETokenizer

    torch.manual_seed(0)
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([SYSTEM_MESSAGE, f" {QUESTION} {WORDS}"], 700, 1, False, ["<|end|>"])
    vocabulary = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<|end|>")
    vocabulary.save_pretrained(folder / "language")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    llama = transformers.LlamaConfig(vocab_size=len(vocabulary), initializer_range=0.2, eos_token_id=0, **sizes)
    transformers.LlamaForCausalLM(llama).save_pretrained(folder / "language")
    clip = transformers.CLIPConfig(
        text_config=sizes | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1},
        vision_config=sizes | {"image_size": 64, "patch_size": 32},
    )
    transformers.CLIPModel(clip).save_pretrained(folder / "encoder")
    (folder / "encoder/preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.3] * 3})
    )
    behavior = {"encoder": str(folder / "encoder"), "language_model": str(folder / "language"), "view_size": None}
    behavior |= {
        "lora_rank": 8,
        "components": 8,
        "queries": 1,
        "width": 16,
        "token_width": 32,
        "heads": 2,
        "layers": 1,
        "fusion_layers": 1,
    }
    behavior["sparse_transformer"] = {"pillar_m": 8.0, "window": 4, "width": 8, "heads": 1, "layers": 2}
    schedule = {"steps": 2, "batch_size": 8, "learning_rate": 0.02}
    recipe = {"behavior": behavior, "lidar": schedule, "tokenizer": schedule, "language": schedule}
    (folder / "tiny.yaml").write_text(json.dumps(recipe | {"machine": {"cache_features": True, "precision": "fp32"}}))
    return folder / "tiny.yaml"
