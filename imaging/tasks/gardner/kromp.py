"""The test of Kromp et al. (2023), scored by its authors' rule."""

from collections.abc import Sequence

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.kromp import GOLD_IMAGES, TEST_ROLE
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.report import Grid, Section, counted, number, with_count
from imaging.tasks.gardner.grades import EARLY, TITLES, Grade
from imaging.tasks.protocols import Assessment

# Accuracy on the gold file, recomputed from the predictions that the authors published.
PUBLISHED = {
    "Xception": {"expansion": 0.780, "icm": 0.690, "te": 0.628},
    "Swin": {"expansion": 0.847, "icm": 0.656, "te": 0.631},
}
RULE = (
    "Accuracy by the authors' rule: expansion counts on every image, and ICM and TE wherever neither the "
    "label nor the prediction is of expansion 1 or 2. A part that the graders could not assess counts as "
    "wrong. The authors' figures are recomputed from their published predictions, and belong beside the "
    "first row. Only the second row tests on new patients."
)


def add_benchmark(
    whole: Assessment, samples: Sequence[Sample], truth: list[Grade], found: list[Grade], groups: np.ndarray
) -> None:
    """Add the figures to set beside the authors', if the scored samples are their test set."""
    roles = np.array([sample[TEST_ROLE] for sample in samples])
    if not all(roles):
        return
    labels, calls, jackknife = np.array(truth), np.array(found), Jackknife(groups)
    right = (labels == calls) & (labels != "")
    late = ~np.isin(labels[:, 0], EARLY) & ~np.isin(calls[:, 0], EARLY)
    subsets = {"all": ("all test images", roles != ""), "new_patients": ("new patients", roles == "new")}
    metrics, rows = {}, []
    for key, (title, chosen) in subsets.items():
        scores = metrics[key] = {
            part: jackknife.proportion(right[:, k], chosen & (late | (part == "expansion")))
            for k, part in enumerate(TITLES)
        }
        rows.append([f"This model, {title}", int(chosen.sum()), *map(with_count, scores.values())])
        whole.headline += [
            (f"Authors' rule, {title}: {TITLES[part]}", with_count(each) + _published(part) * (key == "all"))
            for part, each in scores.items()
        ]
    rows += [[f"Their {name}", GOLD_IMAGES, *map(number, each.values())] for name, each in PUBLISHED.items()]
    whole.metrics["kromp"] = metrics | {"published": PUBLISHED}
    whole.sections.insert(
        0, Section("Beside Kromp et al. (2023)", [RULE, Grid(["", "Images", *TITLES.values()], rows)])
    )
    if len(samples) != GOLD_IMAGES:
        whole.notes.append(
            f"The authors tested on {GOLD_IMAGES} images, and this is {counted(len(samples), 'image')}. "
            "The figures do not compare."
        )


def _published(part: str) -> str:
    return "; " + ", ".join(f"{name} {number(each[part])}" for name, each in PUBLISHED.items())
