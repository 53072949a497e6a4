"""Drawn blastocysts that show the three traits of Gardner's grade, each more plainly than real ones do."""

import numpy as np

from .embryos import Mass, Wall, blastocyst, early_blastocyst, finish, place, wobble
from .texture import direction, ramp

GRADES = ("A", "B", "C")
FRAME_UM = 260  # the width of a frame
# By expansion: the zona's outer radius as a share of the frame's, and its thickness as a share of that.
_ZONAS = {1: (0.6, 0.22), 2: (0.62, 0.21), 3: (0.68, 0.19), 4: (0.8, 0.06), 5: (0.66, 0.06), 6: (0.85, 0)}
_CAVITIES = {1: (0.3, 0.42), 2: (0.7, 0.78)}
_MASSES = {"A": Mass((0.44, 0.5), 20, 1.7), "B": Mass((0.28, 0.33), 8, 1.25), "C": Mass((0.13, 0.17), 3, 0.9)}
_WALLS = {
    "A": Wall((26, 32), 1.3, 130, 0.3),
    "B": Wall((12, 16), 1.1, 30, 0.2),
    "C": Wall((4, 7), 0.7, 5, 0.06),
}


def draw_graded_embryo(
    expansion: int, icm: str, te: str, rng: np.random.Generator, size: int = 192
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image of a blastocyst, and a label image in which n is `EMBRYO_STRUCTURES[n - 1]`.

    Args:
        expansion: 1 and 2 have a cavity of under and over half the embryo, 3 is full, 4 has a thin zona,
            5 is hatching and 6 has left its zona.
        icm: From A, large and dense, to C, a few cells. It does not show below expansion 3.
        te: From A, many small cells, to C, a few large ones. It does not show below expansion 3.
    """
    if expansion not in _ZONAS or icm not in GRADES or te not in GRADES:
        raise ValueError(f"the grade must be 1 to 6 and twice A to C, not {expansion}{icm}{te}")
    radius, thickness = _ZONAS[expansion]
    anatomy, outer = place(rng, (0.94 * radius, 1.04 * radius))
    heading = -(direction(anatomy) ** 0.4)  # of hatching, away from the inner cell mass
    if expansion == 5:
        outer += 0.3 * heading
    inner, distance = 1 - thickness * anatomy.uniform(0.85, 1.15), np.abs(outer)
    points = wobble(anatomy, outer / inner)
    if expansion in _CAVITIES:
        density, depths = early_blastocyst(anatomy, points, _CAVITIES[expansion])
    else:
        density, depths = blastocyst(anatomy, points, _WALLS[te], _MASSES[icm])
    density *= ramp(inner - distance, 0.02)
    intact: np.ndarray | float = float(expansion < 6)
    if expansion == 5:
        hernia = (points - 1.2 * heading) / anatomy.uniform(0.42, 0.52)
        wall = _WALLS[te]._replace(cells=(5, 9), thickness=2, far_cells=1 + _WALLS[te].far_cells // 4)
        outside, layers = blastocyst(anatomy, hernia, wall, None)
        intact = ramp(np.abs(hernia) - 0.98, 0.05)
        density = density * intact + outside
        depths = {name: np.where(intact > 0.5, depth, layers.get(name, -1)) for name, depth in depths.items()}
    return finish(rng, density, depths, distance, inner, size, intact)
