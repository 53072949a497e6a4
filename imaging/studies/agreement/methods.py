"""What agreement says in methods.md."""

import numpy as np

from imaging.evaluation.methods import Methods
from imaging.evaluation.report import counted
from imaging.studies.agreement.ratings import Ratings
from imaging.studies.agreement.statistics import Comparison


def agreement_methods(results: list[tuple[Ratings, list[Comparison]]]) -> Methods:
    """Return the design of each method's ratings, and the statistics that were computed."""
    kinds = {each.kind for _, comparisons in results for each in comparisons}
    graded = {bool(ratings.levels) for ratings, _ in results}
    grouped = any(len(set(ratings.groups.tolist())) < len(ratings.ids) for ratings, _ in results)
    designs = [
        f"For “{ratings.method}”, {counted(len(ratings.observers), 'observer')} gave "
        f"{counted(int(np.isfinite(ratings.values).sum()), 'rating')} of "
        f"{counted(len(ratings.ids), 'subject')} in {counted(len(ratings.repetitions), 'repetition')}."
        for ratings, _ in results
    ]
    return Methods(
        [
            *designs,
            "Agreement between observers was measured in each repetition by the intraclass correlation "
            "ICC(2,1): two-way random effects, absolute agreement, single rating (Shrout and Fleiss, 1979)."
            * ("between" in kinds),
            "Agreement within each observer was measured by ICC(1,1): one-way random effects, single rating "
            "(Shrout and Fleiss, 1979)." * ("within" in kinds),
            "For grades, unweighted and weighted kappa and Krippendorff's alpha were computed too."
            * (True in graded),
            "For measurements, the bias and 95% limits of agreement were computed for pairs of ratings "
            "(Bland and Altman, 1986)." * (False in graded),
            "No outlier was removed.",
            "Confidence intervals are at 95%, from a jackknife that leaves out whole "
            f"{'groups of related subjects' if grouped else 'subjects'}.",
            "Between observers, the ICC's interval was widened to the F limits where those lay further out."
            * ("between" in kinds),
        ]
    )
