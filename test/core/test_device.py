import pytest
import torch

from emplan_ros.core import device
from emplan_ros.core.errors import InputError

DRIVER = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.127.05  Tue Oct  8 03:22:07 UTC 2024\n"


@pytest.mark.parametrize(
    ("driver", "cuda", "visible", "words"),
    [
        (DRIVER, "13.0", "0", "needs NVIDIA driver 580, and this is 550: update the driver"),
        (DRIVER, None, "0", "has no CUDA: install"),
        (DRIVER, "12.4", "", "CUDA_VISIBLE_DEVICES hides"),
        (DRIVER, "12.4", "0", "nvidia-smi"),
        (None, "13.0", "0", "there is no NVIDIA GPU"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_reported_with_its_cure(
    monkeypatch, tmp_path, caplog, driver, cuda, visible, words
):
    if driver:
        (tmp_path / "version").write_text(driver)
    monkeypatch.setattr(device, "DRIVER", tmp_path / "version")
    monkeypatch.setattr(device, "JETSON", tmp_path / "none")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    device._warn_of_an_idle_gpu.cache_clear()
    assert words in device.describe_device(device.choose_device("auto"))
    assert (words in caplog.text) == bool(driver)
    with pytest.raises(InputError, match=words if driver else "sees 0 GPUs"):
        device.choose_device("cuda")
