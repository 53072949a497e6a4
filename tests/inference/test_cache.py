import os
import stat

import numpy as np
import pytest

import imaging
from imaging.cli.main import main
from imaging.inference.cache import Cache, digest
from imaging.inference.graphs import with_cache

VALUES = {"features": np.arange(6, dtype=np.float32).reshape(2, 3), "texture": np.float32(2)}
posix = pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGING_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_comes_back_unless_it_is_damaged_or_under_another_name():
    store, key, other = Cache(), digest(1), digest(2)
    store.put(key, VALUES)
    assert {name: (v.shape, v.tolist()) for name, v in store.get(key).items()} == {
        name: (v.shape, v.tolist()) for name, v in VALUES.items()
    }
    content = (store.folder / key).read_bytes()
    (store.folder / other).write_bytes(content)
    assert store.get(other) is None
    for place in np.random.default_rng(0).integers(len(content), size=20):
        for damaged in content[:place], content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]:
            (store.folder / key).write_bytes(damaged)
            assert store.get(key) is None


def test_the_entries_used_longest_ago_make_way(monkeypatch):
    monkeypatch.setenv("IMAGING_CACHE_MB", "1")
    store = Cache()
    for number in range(12):
        store.put(digest(number), {"x": np.zeros(200_000, np.uint8)})
        os.utime(store.folder / digest(number), (number, number))
        assert store.get(digest(0))
        assert sum(size for _, size, _ in store.entries()) <= 10**6
    assert store.get(digest(11)) and not store.get(digest(1))


def test_clearing_leaves_other_files(capsys):
    (store := Cache()).put(digest(1), VALUES)
    (store.folder / "notes.txt").write_text("mine")
    assert "1 entries" in imaging.cache()
    assert main(["cache", "clear"]) == 0
    assert "0 entries" in capsys.readouterr().out
    assert [path.name for path in store.folder.iterdir()] == ["notes.txt"]


@posix
def test_a_folder_that_others_can_write_to_is_not_used():
    (store := Cache()).put(digest(1), VALUES)
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700
    store.folder.chmod(0o777)
    assert Cache().get(digest(1)) is None


def test_it_can_be_turned_off_and_an_unusable_place_does_no_harm(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for place in "off", str(tmp_path / "file" / "below"):
        monkeypatch.setenv("IMAGING_CACHE", place)
        Cache().put(digest(1), VALUES)
        assert Cache().get(digest(1)) is None
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_only_the_same_pixels_and_encoder_share_an_entry():
    seen = []

    def encode(images):
        seen.extend(images)
        return [{"features": image[0, :2].astype(np.float32)} for image in images]

    image = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
    images = [image, image[::-1], image.reshape(4, 16), image.copy()]
    for identity, count in ("a", 3), ("a", 3), ("b", 6):
        found = with_cache(encode, identity, colour=False)(images)
        assert [each["features"].tolist() for each in found] == [each[0, :2].tolist() for each in images]
        assert len(seen) == count


def test_a_run_is_the_same_with_a_warm_cache_and_other_weights_miss_it(recipes, embryos, tmp_path, home):
    def predictions(name, *words):
        words = *recipes["head"], "augment.views=1", *words
        return (imaging.train(embryos, *words, out=tmp_path / name) / "predictions.csv").read_bytes()

    assert predictions("cold") == predictions("warm")
    sizes = [size for _, size, _ in Cache().entries()]
    assert len(sizes) == 60 and max(sizes) < 32 * 32 + 200  # too small to hold a crop beside the features
    predictions("other", "seed=1")
    assert len(Cache().entries()) == 120
