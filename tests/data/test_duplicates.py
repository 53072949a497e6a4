import cv2
import numpy as np
import pytest

from imaging.data.duplicates import find_originals, find_seen, signature, validate_signatures
from imaging.data.synthetic import STAGES, draw_embryo
from imaging.data.synthetic.complexes import draw_complex


@pytest.fixture(scope="module")
def drawn():
    rng = np.random.default_rng(0)
    return [draw_embryo(stage, rng, 160) for stage in STAGES for _ in range(3)]


def firsts(pictures):
    return find_originals([signature(pixels) for pixels in pictures], pictures.__getitem__).tolist()


def seen(pictures, stored):
    return find_seen([signature(pixels) for pixels in pictures], pictures.__getitem__, stored)


def format_1(pixels):
    return signature(pixels).partition(":")[0]


def jpeg(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)


def resized(pixels, *size):
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def barred(pixels):
    marked = pixels.copy()
    marked[-9:-6, -42:-8] = 0
    return marked


def captioned(pixels):
    return cv2.putText(barred(pixels), "Well 7  113.2 h", (4, 16), 0, 0.45, (255, 255, 255), 1, cv2.LINE_AA)


CHANGES = {
    "flip": lambda pixels: pixels[::-1],
    "turn": np.rot90,
    "jpeg": lambda pixels: jpeg(pixels, 60),
    "shrink": lambda pixels: resized(pixels, 90, 90),
    "stretch": lambda pixels: jpeg(cv2.resize(pixels[:, ::-1], (300, 224)), 85),
    "crop": lambda pixels: pixels[2:-2, 2:-2],
    "bar": barred,
    "padding": lambda pixels: np.pad(pixels, ((30, 30), (0, 0), (0, 0))),
    "uneven crop": lambda pixels: pixels[7:, 1:-5],
    "caption": captioned,
    "border": lambda pixels: np.pad(pixels, ((3, 3), (3, 3), (0, 0)), constant_values=255),
    "gamma": lambda pixels: (255 * (pixels[3:, :, 1] / 255) ** 1.4).astype(np.uint8),
    "all": lambda pixels: jpeg(barred(resized(np.rot90(pixels[4:, :-3]) // 4 * 3 + 20, 200, 200)), 80),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_duplicate_is_traced_to_its_original_and_nothing_else_is(drawn, change):
    changed = list(map(CHANGES[change], drawn))
    assert firsts([*drawn, *changed]) == 2 * list(range(len(drawn)))
    assert seen(changed, list(map(signature, drawn[::2]))) == list(range(0, len(drawn), 2))
    assert seen(drawn, list(map(signature, changed[::2]))) == list(range(0, len(drawn), 2))


@pytest.mark.parametrize("change", ["flip", "turn", "jpeg", "shrink", "stretch", "crop", "padding"])
def test_format_1_spectra_beside_signatures(drawn, change):
    stored = [*map(format_1, drawn[:10]), *map(signature, drawn[10:12])]
    assert seen(list(map(CHANGES[change], drawn)), stored) == list(range(12))


def test_format_1_spectra_mostly_see_past_a_scale_bar(drawn):
    found = seen(list(map(barred, drawn)), list(map(format_1, drawn[:12])))
    assert len(found) >= 10
    assert max(found) < 12


def test_pictures_with_one_caption_or_of_64_pixels_are_not_duplicates(drawn):
    rng = np.random.default_rng(1)
    pictures = [captioned(draw_complex(rng)[0]) for _ in range(20)] + [
        resized(each, 64, 64) for each in drawn
    ]
    assert firsts(pictures) == list(range(len(pictures)))
    assert seen(pictures[1::2], list(map(signature, pictures[::2]))) == []


def test_small_embryos_before_one_backdrop_are_not_duplicates(drawn):
    backdrop = cv2.circle(np.zeros((512, 512, 3), np.uint8), (256, 256), 240, (170, 170, 170), -1)
    for speck in np.random.default_rng(0).integers(90, 420, (14, 2)).tolist():
        cv2.circle(backdrop, speck, 5, (90, 90, 90), -1)
    frames = [backdrop.copy() for _ in drawn]
    for frame, embryo in zip(frames, drawn, strict=True):
        frame[200:328, 150:278] = np.clip(resized(embryo, 128, 128) - embryo.mean((0, 1)) + 170, 0, 255)
    assert firsts([*frames, jpeg(frames[3], 90), frames[4][5:, 2:]]) == [*range(len(drawn)), 3, 4]


def test_repeat_shot_in_another_focus_is_no_duplicate(drawn):
    assert firsts([drawn[0], cv2.GaussianBlur(np.roll(drawn[0], 3, 0), (0, 0), 1.5)]) == [0, 1]


def test_blank_pictures_and_files_that_were_not_read(drawn):
    blank, mark = signature(np.zeros((16, 16), np.uint8)), signature(drawn[0])
    assert find_originals(["", mark, "", mark, blank], None).tolist() == [0, 1, 2, 1, 4]
    assert find_seen(["", mark, blank], None, [mark]) == [1]
    assert find_seen([mark], None, []) == []


def test_signatures_are_short_and_damage_is_noticed(drawn):
    mark = signature(drawn[0])
    assert len(mark) <= 1005
    validate_signatures([mark, format_1(drawn[0])])
    for damaged in (mark[4:], mark[:-4], "AAA=", "no signature"):
        with pytest.raises(ValueError):
            validate_signatures([damaged])


def test_real_sets_have_no_duplicates(shared):
    for name in ("day5", "coc", "stork"):
        pictures = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (shared / name).glob("images/*")]
        assert len(set(firsts(pictures))) == len(pictures) > 0
