import pytest
import timm
import torch
from huggingface_hub import constants as hub
from safetensors.torch import save_file

import imaging
from imaging.inference.architectures import TimmClassifier, TimmUnet
from imaging.networks.backbones import RANDOM, InitialWeights, building
from imaging.networks.losses import DiceBCELoss, HierarchicalLoss

MEMBERSHIP = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1], [0, 1]])


@pytest.mark.parametrize("pooling", ["native", "centre"])
@pytest.mark.parametrize(
    "backbone",
    ["test_vit", "test_convnext", "test_efficientnet", "legacy_xception", "swin_tiny_patch4_window7_224"],
)
def test_any_family_of_backbone(backbone, pooling):
    network = TimmClassifier(backbone, pooling).build(5, 64, RANDOM).eval()
    assert network(torch.randn(2, 3, 64, 64)).shape == (2, 5)


def test_xception_takes_its_weights_from_a_local_file(tmp_path):
    source = timm.create_model("legacy_xception").state_dict()
    save_file(source, tmp_path / "x.safetensors")
    torch.save(source, tmp_path / "x.pth")
    architecture = TimmClassifier(imaging.configure("model=xception").model.backbone)
    for name in ("x.safetensors", "x.pth"):
        network = architecture.build(5, 64, InitialWeights(True, str(tmp_path / name)))
        assert all(torch.equal(value, source[key]) for key, value in network.backbone.state_dict().items())


def test_an_encoder_takes_its_weights_from_a_local_file_and_refuses_another_networks(tmp_path):
    save_file(source := timm.create_model("resnet18").state_dict(), path := tmp_path / "r.safetensors")
    start = InitialWeights(True, str(path))
    network = TimmUnet("resnet18", [8, 8]).build(1, 64, start)
    assert torch.equal(network.backbone.model.conv1.weight, source["conv1.weight"])
    for backbone in ("resnet34", "resnet10t", "mobilenetv3_large_100"):
        with pytest.raises(imaging.UserError, match="does not hold weights"):
            TimmUnet(backbone, [8] * 5).build(1, 64, start)
        with pytest.raises(imaging.UserError, match="does not hold weights"):
            TimmClassifier(backbone).build(5, 64, start)


def test_a_deeper_networks_weights_are_refused(tmp_path):
    save_file(timm.create_model("resnet34").state_dict(), path := tmp_path / "r.safetensors")
    with pytest.raises(imaging.UserError, match="also has layer1"):
        TimmClassifier("resnet18").build(5, 64, InitialWeights(file=str(path)))


@pytest.mark.parametrize("backbone", ["resnet81", "resnet18.nothing", "hf-hub:timm/resnet18.a1_in1k"])
def test_unknown_backbones_are_refused(backbone):
    with pytest.raises(imaging.UserError, match=r"model\.backbone"):
        TimmClassifier(backbone).build(5, 64, RANDOM)


def test_fine_labels_give_cross_entropy():
    logits, labels = torch.randn(6, 5), torch.tensor([0, 1, 2, 3, 4, 4])
    loss = HierarchicalLoss(MEMBERSHIP, label_smoothing=0.1)(logits, labels)
    assert loss == pytest.approx(
        float(torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1))
    )


def test_a_coarse_label_scores_the_sum_of_its_classes():
    logits = torch.tensor([[0.30, 0.05, 0.05, 0.30, 0.30]]).log()
    assert (-HierarchicalLoss(MEMBERSHIP)(logits, torch.tensor([5 + 1]))).exp() == pytest.approx(0.65)


def test_dice_loss_is_per_image_and_sound_in_half_precision_and_on_empty_frames():
    loss, full = DiceBCELoss(bce_weight=0), torch.ones(1, 1, 512, 512)
    small = torch.zeros_like(full)
    small[..., :160, :160] = 1
    assert loss((30 * full).half(), full) == pytest.approx(0, abs=1e-4)
    assert loss(30 * full, 0 * full) == pytest.approx(1, abs=0.01)
    assert loss(torch.cat([30 * full, -30 * full]), torch.cat([full, small])) == pytest.approx(0.5, abs=0.05)


def test_a_mirrors_huge_timeout_is_cut_to_what_a_socket_takes_and_then_restored(monkeypatch):
    monkeypatch.setattr(hub, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    with building("resnet18", RANDOM):
        assert 60 < hub.HF_HUB_ETAG_TIMEOUT < 2**31 / 1000
    assert hub.HF_HUB_ETAG_TIMEOUT == 1_500_000_000
