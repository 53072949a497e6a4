import shutil

import pytest


@pytest.fixture(scope="session")
def tiny():
    return ["model.pretrained=false", "model.size=32", "model.backbone=test_resnet", "model.stage=-1"]


@pytest.fixture
def few(embryos, tmp_path):
    """Six images, in a folder beside the table to come."""
    (tmp_path / "images").mkdir()
    for path in sorted(embryos.parent.glob("images/*"))[:6]:
        shutil.copy(path, tmp_path / "images")
    return tmp_path / "images"
