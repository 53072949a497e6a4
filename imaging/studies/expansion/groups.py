"""Expansion in group photographs, which show several complexes of one dish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from imaging.data.instances import Instance, union
from imaging.studies.expansion.matching import IN_PLACE, UNPAIRED, Spots, match
from imaging.studies.expansion.measures import Measurement, Row, expansion_row, measure
from imaging.studies.expansion.outlines import Outlines, joined, pieces, share_inside
from imaging.studies.expansion.pairs import Pair
from imaging.studies.expansion.scale import TIMES
from imaging.tasks.segmentation.decode import TOUCHING, SegmentedObject

COUNT_SHARE = 0.8  # the least ratio of the two counts at which unpaired areas still compare


@dataclass
class Dish:
    """Two group photographs. Each list has the before and the after one; paired complexes come first."""

    id: str
    measurements: list[list[Measurement]]
    paired: int
    method: str
    with_um: bool

    def rows(self) -> list[Row]:
        """Return a row of expansion.csv for each pair, then for each complex without a partner."""
        rows = []
        for number in range(1, self.paired + 1):
            before, after = (each[number - 1] for each in self.measurements)
            row = expansion_row(before, after, self.with_um, True)
            if self.method == IN_PLACE:
                row["flag"] = "; ".join(filter(None, [row["flag"], f"paired {IN_PLACE}"]))
            rows.append({"id": f"{self.id}#{number}", **row})
        for side, time in enumerate(TIMES):
            for number, each in enumerate(self.measurements[side][self.paired :], self.paired + 1):
                both = [Measurement(None, each.um_per_px, None, [])] * 2
                both[side] = replace(each, flags=[*each.flags, UNPAIRED])
                row = expansion_row(both[0], both[1], self.with_um, True)
                rows.append({"id": f"{self.id}#{time}{number}", **row})
        return rows

    def areas(self) -> list[np.ndarray]:
        """Return the areas before and after, in µm² if the pixel sizes are known."""
        return [
            np.array([(each.area or 0) * (each.um_per_px or 1) ** 2 for each in side])
            for side in self.measurements
        ]

    def summary(self) -> Row:
        """Return the row of dishes.csv.

        Its expansion is that of the geometric mean area. If the photographs show the same complexes, that
        equals the geometric mean of their own ratios, whichever is which.
        """
        areas, flags = self.areas(), []
        fewest, most = sorted(map(len, areas))
        compared = [side[: self.paired] for side in areas] if self.paired else areas
        comparable = bool(self.paired) or fewest >= COUNT_SHARE * most
        if not self.paired:
            flags += ["counts differ" if comparable else "counts differ too much to compare"] * (
                fewest < most
            )
            for time, side in zip(TIMES, self.measurements, strict=True):
                flags += dict.fromkeys(f"{flag} ({time})" for each in side for flag in each.flags)
        logs = [np.log(side).mean() for side in compared] if comparable else None
        row: Row = {"id": self.id, "pairing": self.method, "paired": self.paired}
        row |= {f"count_{time}": len(side) for time, side in zip(TIMES, areas, strict=True)}
        row |= {"expansion_percent": logs and 100 * math.expm1(logs[1] - logs[0]), "flag": "; ".join(flags)}
        row["area_unit"] = (
            "um2" if any(each.um_per_px for side in self.measurements for each in side) else "px"
        )
        for time, values in zip(TIMES, areas, strict=True):
            for name, share in (("q1", 0.25), ("median", 0.5), ("q3", 0.75)):
                row[f"{name}_area_{time}"] = float(np.quantile(values, share)) if values.size else None
        return row


def measure_dish(
    pair: Pair, both: Sequence[Outlines], flags: Sequence[list[str]], with_um: bool
) -> tuple[Dish, list[list[Instance]]]:
    """Return the paired and measured complexes, and their regions in the same order. `flags` are by image."""
    found = [sorted(each.complexes, key=lambda one: (one.instance.top, one.instance.left)) for each in both]
    sizes = [shot.um_per_px for shot in pair.shots]
    matching = match(*(_spots(each, size or 1) for each, size in zip(found, sizes, strict=True)))
    partners = list(matching.pairs), list(matching.pairs.values())
    regions, measurements = [], []
    for complexes, first, outlines, size, own in zip(found, partners, both, sizes, flags, strict=True):
        ordered = [complexes[index] for index in dict.fromkeys([*first, *range(len(complexes))])]
        zonas = None if outlines.zona is None else pieces(Instance.of("", outlines.zona))
        regions.append([each.instance for each in ordered])
        measurements.append([_measure(each, zonas, size, outlines.frame_flags + own) for each in ordered])
    method = matching.method if matching.pairs else UNPAIRED
    return Dish(pair.id, measurements, len(matching.pairs), method, with_um), regions


def _spots(complexes: list[SegmentedObject], scale: float) -> Spots:
    regions = [each.instance for each in complexes]
    centres = [
        (np.argwhere(each.mask).mean(0) + np.array([each.top, each.left])) @ [1j, 1] for each in regions
    ]
    return Spots(scale * np.array(centres), scale * np.sqrt([each.area / np.pi for each in regions]))


def _measure(
    found: SegmentedObject, zonas: list[Instance] | None, um_per_px: float | None, flags: list[str]
) -> Measurement:
    # Touching is the rule in a group, and would leave no pair unflagged.
    region, flags = found.instance, [flag for flag in found.flags if flag != TOUCHING] + flags
    if zonas is None:
        return measure(region.mask, None, um_per_px, flags)
    filled = joined([region])
    own = [zona for zona in zonas if share_inside(zona, filled) > 0.5]
    box = joined([region, *own])
    mask, zona = (
        union(
            [replace(each, top=each.top - box.top, left=each.left - box.left) for each in part],
            box.mask.shape,
        )
        for part in ([region], own)
    )
    return measure(mask, zona, um_per_px, flags)
