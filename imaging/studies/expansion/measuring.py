"""Outlines and measures every pair of images, without keeping their pixels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.folders import distinct_names
from imaging.data.images import write_png
from imaging.data.instances import Instances
from imaging.errors import UserError
from imaging.inference.model import Model
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.studies.expansion.groups import Dish, measure_dish
from imaging.studies.expansion.groups_report import dish_picture
from imaging.studies.expansion.measures import Row, expansion_row, measure
from imaging.studies.expansion.outlines import NO_ZONA, Outlines, from_model, is_group
from imaging.studies.expansion.pairs import Pair, Pairs, Pixels
from imaging.studies.expansion.report import pair_picture
from imaging.studies.expansion.scale import TIMES

SHOWN, DISHES_SHOWN = 240, 60
NO_MODEL = "Without a MODEL, before and after must be masks. For photographs, give a MODEL or mask columns."

Outlined = tuple[int, list[Pixels], list[Outlines]]


@dataclass
class Measured:
    """The results for one pair of images."""

    pair: Pair
    rows: list[Row]  # of expansion.csv: one, or one for each complex of a group
    dish: Dish | None  # None unless the images are group photographs
    has_zona: bool
    picture: np.ndarray | None = None

    @property
    def paired_rows(self) -> list[Row]:
        """The rows without those of a group's unpaired complexes."""
        return self.rows[: self.dish.paired] if self.dish else self.rows

    @property
    def flagged(self) -> bool:
        return any(row["flag"] for row in self.rows)


def measure_all(found: Pairs, model: Model | None, folder: Path, channel: str | None) -> list[Measured]:
    """Return every pair's results, with pictures for those to show. Masks are written meanwhile."""
    shots = [shot for pair in found.pairs for shot in pair.shots]
    names = distinct_names([shot.path for shot in shots])
    uses = Counter(shot.path.resolve() for shot in shots)
    with_um = any(shot.um_per_px for shot in shots)

    def finish(outlined: Outlined) -> Measured:
        index, both, outlines = outlined
        pair = found.pairs[index]
        paths = [f"masks/{name}.png" for name in names[2 * index : 2 * index + 2]]
        flags = [
            shot.flags + ["image also in another pair"] * (uses[shot.path.resolve()] > 1)
            for shot in pair.shots
        ]
        images, sizes = [each.image for each in both], [shot.um_per_px for shot in pair.shots]
        measured = Measured(pair, [], None, any(each.zona is not None for each in outlines))
        if is_group(*outlines):
            dish, regions = measure_dish(pair, outlines, flags, with_um)
            measured.dish = dish
            measured.rows = [row | {"photograph": pair.id} for row in dish.rows()]
            masks = [
                Instances(i.shape[:2], each, []).label_image()
                for i, each in zip(images, regions, strict=True)
            ]
            if index < SHOWN or measured.flagged:
                measured.picture = dish_picture(images, regions, dish.paired)
        else:
            before, after = (
                measure(each.mask, each.zona, size, each.flags + own)
                for each, size, own in zip(outlines, sizes, flags, strict=True)
            )
            measured.rows = [{"id": pair.id, **expansion_row(before, after, with_um, True)}]
            masks = [each.mask.view(np.uint8) * 255 for each in outlines]
            if index < SHOWN or measured.flagged:
                zonas = [each.zona for each in outlines]
                measured.picture = pair_picture(images, [each.mask for each in outlines], zonas, sizes)
        for path, mask in zip(paths, masks, strict=True):
            write_png(folder / path, mask)
        for prefix, cells in {
            "mask": paths,
            "outline": ["given" if each.outlines else "model" for each in both],
            "image": [shot.name for shot in pair.shots],
        }.items():
            for row in measured.rows:
                row |= {f"{prefix}_{time}": cell for time, cell in zip(TIMES, cells, strict=True)}
        return measured

    results: list[Measured] = []
    shown: dict[bool, list[Measured]] = {False: [], True: []}
    for measured in thread_map(finish, _outline_all(found, model, channel)):
        results.append(measured)
        if measured.picture is not None:
            alike = shown[bool(measured.dish)]
            alike.append(measured)
            if len(alike) > (DISHES_SHOWN if measured.dish else SHOWN):
                alike.sort(key=lambda each: not each.flagged)
                alike.pop().picture = None
    if not any(each.has_zona for each in results):
        for each in results:
            each.rows = [{k: v for k, v in row.items() if not k.startswith("distance_")} for row in each.rows]
    return results


def _outline_all(found: Pairs, model: Model | None, channel: str | None) -> Iterator[Outlined]:
    """Yield each pair's outlines. After a problem, files are only decoded, to list all problems together."""
    colour = bool(model and model.spec.preprocessing.colour)

    def load(index: int) -> tuple[Any, list[np.ndarray]]:
        try:
            both = found.read(found.pairs[index], colour, channel)
        except UserError as error:
            return error, []
        return both, [] if found.problems else [each.image for each in both if each.outlines is None]

    def outlines_of(pixels: Pixels, results: list[Any]) -> Outlines:
        outlines = pixels.outlines or from_model(results.pop(0), pixels.image)
        if pixels.zona is None:
            return outlines
        return replace(outlines, zona=pixels.zona, flags=[flag for flag in outlines.flags if flag != NO_ZONA])

    indices = range(len(found.pairs))
    outlined: Iterator[Any] = model.stream(load, indices) if model else thread_map(load, indices)
    for index, (both, results) in enumerate(progress("measuring", outlined, len(indices))):
        if isinstance(both, UserError):
            found.problems += both.problems
        elif not found.problems:
            yield index, both, [outlines_of(each, results) for each in both]
    if problems := list(dict.fromkeys(found.problems)):
        if found.images_are_masks and any("not a mask" in problem for problem in problems):
            problems[-1] += f"\n{NO_MODEL}"
        raise UserError(*problems)
