"""What expansion says in methods.md."""

from collections.abc import Mapping
from typing import Any

from imaging.evaluation.methods import Methods, in_words
from imaging.evaluation.report import counted


def expansion_methods(metrics: dict[str, Any], drawn: Mapping[str, int], model: list[str]) -> Methods:
    """Return the methods of a study.

    Args:
        metrics: Its metrics.json.
        drawn: How many images had their outline from the "model", and how many had it "given".
        model: Sentences on any model that was used.
    """
    sources = {"model": "outlined by a model", "given": "with outlines supplied"}
    images = in_words(f"{counted(drawn[key], 'image')} {how}" for key, how in sources.items() if drawn[key])
    tested = [row for row in metrics["effects"] if not row["not_tested"]]
    units = " or ".join(dict.fromkeys(f"“{row['unit']}”" for row in tested))
    blocks = in_words(dict.fromkeys(row["adjusted_for"] for row in tested))
    sentences = [
        f"Cumulus expansion was measured from {images}.",
        *model,
        "Expansion was the change in a complex's area, as a percentage of its area before maturation.",
        "It was also measured by the three-distance method." * ("distance_expansion_percent" in metrics),
        f"In {counted(len(metrics['dishes']), 'pair')} of group photographs, complexes were matched by "
        "position." * bool(metrics["dishes"]),
        f"Of {counted(metrics['pairs'], 'pair')} of outlines, {metrics['expansion_percent']['all']['n']:,} "
        f"could be measured. The software flagged {metrics['flagged']:,} for review; the main results "
        "include them.",
    ]
    if tested:
        sentences += [
            "Each treatment was compared with the control by least squares on the mean log area ratio of "
            f"each experimental unit ({units}){f', adjusted for {blocks}' * bool(blocks)}, with HC2 standard "
            "errors.",
            "Effects are ratios of geometric means, with 95% confidence intervals.",
            "P-values, but not intervals, were corrected for the number of treatments (Holm, 1979)."
            * (len(tested) > 1),
        ]
    return Methods(sentences, ("numpy", "scipy", *["statsmodels"] * bool(tested)))
