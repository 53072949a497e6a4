"""Each treatment's effect on the log area ratio, tested on the means of independent units such as dishes.

A mixed model's Wald intervals are too narrow with the few dishes that experiments have. A linear model of the
units' means is not.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from imaging.data.patients import connect_rows
from imaging.errors import some

ALPHA = 0.05
ENOUGH_UNITS = 3  # in each arm; with fewer replicates or donors, their dishes become the units
NO_FACTORS = (
    "no column names the dish, replicate or donor, so each treatment may have been a single dish. "
    "Add such a column, or give --dish none if every complex was matured alone"
)


@dataclass
class Effect:
    """One treatment against the control. What was not estimated is NaN."""

    treatment: str
    control: str
    ratio: float = math.nan  # of the geometric means of after / before
    ci_low: float = math.nan
    ci_high: float = math.nan
    p: float = math.nan
    p_adjusted: float = math.nan  # by Holm's method
    df: float = math.nan
    unit: str = ""  # the column whose values make the independent units
    units: int = 0
    control_units: int = 0
    complexes: int = 0
    control_complexes: int = 0
    adjusted_for: str = ""
    not_tested: str = ""  # the reason


@dataclass
class _Layout:
    units: np.ndarray  # for each row; a unit lies in one arm
    blocks: np.ndarray  # for each row; -1 in a block that lacks an arm
    linking: list[str]  # factors that tie rows into a unit
    fixed: list[str]  # the other factors, which are fixed effects
    paired: bool

    def fewest(self, treated: np.ndarray) -> int:
        return min(len(set(self.units[arm & (self.blocks >= 0)])) for arm in (treated, ~treated))


def treatment_effects(
    log_ratios: np.ndarray,
    counts: np.ndarray,
    treatments: Sequence[str],
    control: str,
    factors: Mapping[str, Sequence[str]],
) -> list[Effect]:
    """Return the effect of every treatment but the control. Each is fitted on its own and the control's rows.

    Args:
        log_ratios: Shape (rows,): the mean log of after / before in each pair of images. NaN is left out.
        counts: Shape (rows,): the number of complexes in each.
        treatments: Each row's treatment; "" is left out.
        control: The treatment to compare with.
        factors: Each row's dish, donor, replicate and so on, by name, with the innermost dish first.
    """
    arms, effects = np.array(treatments), []
    for name in dict.fromkeys(arm for arm in treatments if arm not in ("", control)):
        rows = np.isin(arms, [name, control]) & np.isfinite(log_ratios)
        ids = {factor: np.array(cells)[rows] for factor, cells in factors.items()}
        effects.append(Effect(name, control))
        _estimate(effects[-1], log_ratios[rows], counts[rows], arms[rows] == name, ids)
    if tested := [effect for effect in effects if not effect.not_tested]:
        # Holm's method. statsmodels' version runs the garbage collector on every call.
        tested.sort(key=lambda effect: effect.p)
        steps = [(len(tested) - rank) * effect.p for rank, effect in enumerate(tested)]
        for effect, adjusted in zip(tested, np.maximum.accumulate(steps).clip(max=1).tolist(), strict=True):
            effect.p_adjusted = adjusted
    return effects


def _estimate(
    effect: Effect, values: np.ndarray, counts: np.ndarray, treated: np.ndarray, ids: dict[str, np.ndarray]
) -> None:
    """Fill in the effect from the rows of its two arms."""
    effect.complexes, effect.control_complexes = int(counts[treated].sum()), int(counts[~treated].sum())
    if treated.all() or not treated.any():
        effect.not_tested = (
            f"no complex of {effect.control if treated.any() else effect.treatment} was measured"
        )
        return
    effect.ratio = math.exp(np.diff(_means(values, counts, treated.astype(int)))[0])
    if blank := [name for name, cells in ids.items() if not all(cells)]:
        effect.not_tested = f"some rows have no {some(blank)}. Fill them in"
        return
    layouts = [layout for layout in _layouts(treated, ids) if layout.fewest(treated) > 1]
    if not layouts:
        effect.not_tested = _why_confounded(effect, treated, ids)
        return
    layout = next((each for each in layouts if each.fewest(treated) >= ENOUGH_UNITS), layouts[0])
    first = np.unique(layout.units, return_index=True)[1]
    used = layout.blocks[first] >= 0
    adjusted = _adjusted(values, counts, layout.units, [ids[name] for name in layout.fixed])
    arm = treated[first][used]
    fitted = _fit(_means(adjusted, counts, layout.units)[used], arm, layout.blocks[first][used])
    if fitted is None:
        effect.not_tested = "the units do not vary at all, so there is no error to test against"
        return
    effect.ratio, effect.ci_low, effect.ci_high, effect.p, effect.df = fitted
    effect.unit = min(layout.linking[::-1], key=lambda name: len(set(zip(ids[name], treated, strict=True))))
    shared = [name for name in layout.linking if layout.paired and _in_both_arms(ids[name], treated).any()]
    effect.adjusted_for = ", ".join(shared + [name for name in layout.fixed if len(set(ids[name])) > 1])
    sizes = np.bincount(layout.units, counts)[used]
    effect.units, effect.control_units = int(arm.sum()), int((~arm).sum())
    effect.complexes, effect.control_complexes = int(sizes[arm].sum()), int(sizes[~arm].sum())


def _layouts(treated: np.ndarray, ids: dict[str, np.ndarray]) -> Iterator[_Layout]:
    """Yield the valid ways to form units, starting with the one that assumes least.

    Rows of one arm that share any linking factor are one unit. A factor can be a fixed effect instead only
    if most rows have a value that occurs in both arms.
    """
    rows = len(treated)
    crossed = [name for name in list(ids)[1:] if _in_both_arms(ids[name], treated).mean() >= 0.5]
    for fixed in (each for size in range(len(crossed) + 1) for each in combinations(crossed, size)):
        if not (linking := [name for name in ids if name not in fixed]):
            return
        units = connect_rows(
            [np.char.add(ids[name], np.where(treated, "+", "-")).tolist() for name in linking], rows
        )
        labels = [f"unit {unit}" for unit in units]
        strata = [np.zeros(rows, int), *(connect_rows([labels, ids[name].tolist()], rows) for name in fixed)]
        pairs = connect_rows([ids[name].tolist() for name in linking], rows)
        for paired in (True, False):
            blocks = np.unique(strata + [pairs] * paired, axis=1, return_inverse=True)[1].ravel()
            complete = _in_both_arms(blocks, treated)
            # Pairing must not throw most of the units away.
            if not paired or (len(set(blocks[complete])) > 1 and 2 * len(set(units[complete])) > units.max()):
                yield _Layout(units, np.where(complete, blocks, -1), linking, list(fixed), paired)
                break


def _in_both_arms(labels: np.ndarray, treated: np.ndarray) -> np.ndarray:
    return np.isin(labels, np.intersect1d(labels[treated], labels[~treated]))


def _means(values: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values * counts) / np.bincount(groups, counts)


def _adjusted(
    values: np.ndarray, counts: np.ndarray, units: np.ndarray, fixed: list[np.ndarray]
) -> np.ndarray:
    """Return the values less the effects that show within units, such as those of donors pooled in a dish."""
    if not fixed:
        return values
    dummies = np.hstack([ids[:, None] == np.unique(ids) for ids in fixed]).astype(float)
    within = np.column_stack([each - _means(each, counts, units)[units] for each in (*dummies.T, values)])
    within *= np.sqrt(counts)[:, None]
    return values - dummies @ np.linalg.lstsq(within[:, :-1], within[:, -1], rcond=1e-9)[0]


def _fit(means: np.ndarray, treated: np.ndarray, blocks: np.ndarray) -> tuple[float, ...] | None:
    """Return the ratio, its limits, P and the degrees of freedom, from `mean ~ treatment + block`.

    The HC2 standard error lets the arms differ in spread. It is the paired t test's for paired units, and
    Welch's for unpaired ones.
    """
    from scipy import stats
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack([treated, blocks[:, None] == np.unique(blocks)]).astype(float)
    fit = OLS(means, design).fit(cov_type="HC2")
    estimate, error = float(fit.params[0]), float(fit.bse[0])
    if not error > 1e-9:
        return None
    # Satterthwaite's degrees of freedom for the arms' observed variances are Welch's. They are too many when
    # a small arm looks quiet by chance, so they are capped by those for variances halfway to the pooled one.
    inverse = np.linalg.pinv(design)
    residual = np.eye(len(means)) - design @ inverse
    weighted = residual * inverse[0] / np.sqrt(residual.diagonal())
    squares = fit.resid**2 / residual.diagonal()
    observed = np.where(treated, squares[treated].mean(), squares[~treated].mean())
    forms = [weighted.T * variances @ weighted for variances in (observed, observed + fit.scale)]
    df = min(float(form.trace() ** 2 / np.square(form).sum()) for form in forms)
    reach = stats.t.isf(ALPHA / 2, df) * error
    ratios = np.exp([estimate, estimate - reach, estimate + reach]).tolist()
    return *ratios, float(2 * stats.t.sf(abs(estimate) / error, df)), df


def _why_confounded(effect: Effect, treated: np.ndarray, ids: dict[str, np.ndarray]) -> str:
    if not ids:
        return NO_FACTORS
    for name, cells in ids.items():
        for arm, rows in ((effect.treatment, treated), (effect.control, ~treated)):
            if len(set(cells[rows])) == 1 and (name == next(iter(ids)) or len(set(cells)) > 1):
                return (
                    f"all of {arm} has one {name}, so treatment and {name} cannot be told apart. "
                    "Each treatment needs at least two, under different names"
                )
    return (
        f"the complexes of one treatment are all linked through {' and '.join(ids)}, "
        "so treatment cannot be told apart from those"
    )
