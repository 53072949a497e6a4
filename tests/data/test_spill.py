import numpy as np

import imaging
from imaging.data import spill


def test_items_come_back_from_memory_and_from_disk(monkeypatch):
    monkeypatch.setattr(spill, "IN_MEMORY", 20_000)
    items, stored = [np.arange(700 * count) for count in range(9)], spill.SpillCache()
    for item in items:
        stored.append(item)
    assert all(np.array_equal(*pair) for pair in zip(stored, items, strict=True))


def test_training_from_disk_with_workers_gives_the_same_model(monkeypatch, complexes, recipes, tmp_path):
    words = [*recipes["cumulus"], "trainer.device=cpu"]
    runs = [imaging.train(complexes, *words, out=tmp_path / "memory")]
    monkeypatch.setattr(spill, "IN_MEMORY", 0)
    runs.append(imaging.train(complexes, *words, "trainer.workers=1", out=tmp_path / "disk"))
    assert len({(run / "model/model.safetensors").read_bytes() for run in runs}) == 1
