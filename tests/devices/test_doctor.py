import subprocess
import sys

import pytest
import torch

from imaging.runs import device_check, doctor

TINY = ["model.backbone=test_resnet", "model.size=32"]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    networks = {
        "frozen": [*TINY, "model.stage=-1"],
        "fine-tuned": ["model=resnet18", *TINY],
        "U-Net": ["task=cumulus", "model.size=32", "model.decoder=[16,8]"],
    }
    monkeypatch.setattr(doctor, "NETWORKS", networks)
    monkeypatch.setattr(doctor, "OPTIONAL", {})
    monkeypatch.setattr(device_check, "SECONDS", 0)


def test_each_kind_of_network_is_checked_on_the_chosen_gpu(gpu):
    state = torch.get_rng_state()
    found = doctor.doctor("cuda:1")
    assert found.ok, str(found)
    assert str(found).count("images a second") == 3
    assert "cuda:0: CUDA (simulated), bfloat16 in training, capability 8.6, 8 GiB" in str(found)
    assert gpu.layers["cuda:1"] > gpu.layers["cpu"] > gpu.layers["cuda:0"] == 0
    assert torch.equal(state, torch.get_rng_state())


def test_a_gpu_that_gives_other_numbers_fails(gpu, monkeypatch):
    def faulty(layer, inputs):
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias) * (1.01 if inputs.is_cuda else 1)

    monkeypatch.setattr(torch.nn.Linear, "forward", faulty)
    monkeypatch.setattr(doctor, "NETWORKS", {"frozen": doctor.NETWORKS["frozen"]})
    found = doctor.doctor()
    assert not found.ok
    assert "frozen: FAILED. Trains" in str(found)


def test_a_broken_torch_is_reported_without_its_path(tmp_path):
    error = r"Error loading 'C:\Users\Ana O'Ruiz\env\lib\c10.dll' and /home/ana/IVF study/libcudnn.so"
    (tmp_path / "torch.py").write_text(f"raise OSError({error!r}, __file__)", encoding="utf-8")
    script = "from imaging.runs.doctor import doctor; found = doctor(); print(found, found.ok)"
    text = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, encoding="utf-8")
    assert all(part in text for part in ("numpy 2", "c10.dll", "libcudnn.so", "FAILED. False"))
    assert not any(part in text for part in ("Ruiz", "/ana", "IVF", tmp_path.name))
