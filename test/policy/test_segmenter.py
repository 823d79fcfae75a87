import numpy as np
import pytest
import safetensors.torch
import torch

from emplan_ros.core.errors import InputError
from emplan_ros.policy import segmenter
from emplan_ros.policy.dino import Dino


def test_our_transformer_gives_the_tokens_of_the_published_one(dinov2):
    transformers = pytest.importorskip("transformers")
    weights = safetensors.torch.load_file(dinov2)
    published = transformers.Dinov2Model.from_pretrained(segmenter.MODEL, revision=segmenter.REVISION)
    image = torch.from_numpy(np.random.default_rng(0).integers(256, size=(1, 56, 84, 3), dtype=np.uint8))
    pixels = (image / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        hidden = published(pixels.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
        ours = Dino(weights, (84, 56), (2, 11))(image)
    expected = [torch.nn.functional.layer_norm(hidden[layer][:, 1:], (384,)) for layer in (2, 11)]
    torch.testing.assert_close(ours, torch.cat(expected, -1), atol=2e-3, rtol=0)


def test_once_downloaded_it_never_asks_the_network(dinov2, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    assert segmenter.download() == dinov2


def test_without_a_cache_or_a_network_the_message_names_the_model_and_the_cure(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"facebook/dinov2-small.*Run once with a network"):
        segmenter.download()
