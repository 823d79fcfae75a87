from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from emplan_ros.core.errors import InputError
from emplan_ros.policy.config import PRESETS
from emplan_ros.policy.foreign import load_dd3d, load_timm
from emplan_ros.policy.model import Policy


def dd3d_v299(bgr):
    """V2-99 written out flat, inventing its weights under DD3D's names as it goes. Returns features and weights."""
    weights = {}

    def weight(name, value):
        return weights.setdefault(f"img_backbone.{name}", value)

    def unit(x, name, outputs, kernel=3, stride=1):
        filters = torch.randn(outputs, x.shape[1], kernel, kernel) * (2 / x.shape[1]) ** 0.5 / kernel
        x = F.conv2d(x, weight(f"{name}/conv.weight", filters), None, stride, kernel // 2)
        weight(f"{name}/norm.num_batches_tracked", torch.tensor(7))
        centres = {"running_mean": 0, "running_var": 1, "weight": 1, "bias": 0}
        norm = [weight(f"{name}/norm.{key}", 0.05 * torch.randn(outputs) + centre) for key, centre in centres.items()]
        return F.batch_norm(x, *norm).relu()

    x = ((bgr - torch.tensor([103.53, 116.28, 123.675])) / torch.tensor([57.375, 57.12, 58.395])).permute(0, 3, 1, 2)
    for i, (outputs, stride) in enumerate([(64, 2), (64, 1), (128, 2)], 1):
        x = unit(x, f"stem.stem_{i}", outputs, stride=stride)
    for s, (blocks, inner, outputs) in enumerate([(1, 128, 256), (3, 160, 512), (9, 192, 768), (3, 224, 1024)], 2):
        x = x if s == 2 else F.max_pool2d(x, 3, 2, ceil_mode=True)
        for b in range(1, blocks + 1):
            block, parts = f"stage{s}.OSA{s}_{b}", [x]
            for i in range(5):
                parts.append(unit(parts[-1], f"{block}.layers.{i}.OSA{s}_{b}_{i}", inner))
            y = unit(torch.cat(parts, 1), f"{block}.concat.OSA{s}_{b}_concat", outputs, kernel=1)
            fc = weight(f"{block}.ese.fc.weight", torch.randn(outputs, outputs, 1, 1) / outputs**0.5)
            gate = F.conv2d(y.mean((2, 3), keepdim=True), fc, weight(f"{block}.ese.fc.bias", torch.randn(outputs)))
            x = y * F.relu6(gate + 3) / 6 + (x if b > 1 else 0)
    return x, weights


def test_the_paper_backbone_loads_dd3d_whole_and_computes_what_it_does(tmp_path):
    torch.manual_seed(0)
    rgb = torch.randint(0, 256, (1, 64, 96, 3), dtype=torch.uint8)
    expected, weights = dd3d_v299(rgb.flip(-1).float())
    assert len(weights) == 626
    torch.save({"state_dict": weights | {"bbox_head.weight": torch.zeros(1)}}, tmp_path / "dd3d.pth")
    policy = Policy(PRESETS["paper"]).eval().requires_grad_(False)

    load_dd3d(policy, tmp_path / "dd3d.pth")

    torch.testing.assert_close(policy.backbone(rgb), expected, rtol=1e-3, atol=1e-3)
    assert sum(p.numel() for p in policy.backbone.parameters()) == pytest.approx(69.5e6, abs=0.05e6)

    del weights["img_backbone.stage4.OSA4_7.ese.fc.bias"]
    torch.save(weights, tmp_path / "dd3d.pth")
    with pytest.raises(InputError, match=r"1 tensors .* stages\.2\.6\.gate\.bias"):
        load_dd3d(policy, tmp_path / "dd3d.pth")
    (tmp_path / "dd3d.pth").unlink()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04cut off"])
def test_a_failed_download_is_named(tmp_path, content):
    (tmp_path / "dd3d.pth").write_bytes(content)
    with pytest.raises(InputError, match=r"dd3d\.pth is not a torch file"):
        load_dd3d(Policy(PRESETS["small"]), tmp_path / "dd3d.pth")


def test_a_timm_backbone_gives_timms_own_features():
    timm = pytest.importorskip("timm")
    name = "resnet18.a1_in1k"
    policy = Policy(replace(PRESETS["small"], timm_backbone=name))
    load_timm(policy)
    strip = torch.randint(0, 256, (1, 96, 384, 3), dtype=torch.uint8)
    image = (strip / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    expected = timm.create_model(name, pretrained=True).eval().forward_features(image.permute(0, 3, 1, 2))

    torch.testing.assert_close(policy.eval().backbone(strip), expected, rtol=1e-3, atol=1e-3)
    assert policy(strip, torch.zeros(1, 8)).poses.shape == (1, 128, 8, 3)
