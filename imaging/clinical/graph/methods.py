"""What graph says in methods.md."""

from imaging.clinical.graph.study import Study
from imaging.evaluation.methods import Methods, in_words
from imaging.evaluation.report import counted


def graph_methods(study: Study) -> Methods:
    """Return a sentence or two for each analysis that ran."""
    settings, flow = study.settings, study.metrics["rows"]
    sentences = [
        f"The analysis followed a published approach (Leahy et al., 2021). Of {counted(flow[0][1], 'row')}, "
        f"{flow[-1][1]:,} were kept."
    ]
    if graph := study.metrics.get("graph"):
        test = settings.independence
        errors = "robust standard errors" if test.errors == "robust" else "Pearson's P"
        tiers = "; ".join(", ".join(tier) for tier in settings.tier_names())
        sentences += [
            f"A dependency graph of {in_words(graph['variables'])} was inferred from "
            f"{counted(graph['n'], 'row')}.",
            "Conditional independence was tested by the correlation of residuals from polynomial "
            f"regressions, with {errors}; a pair counted as dependent if P was under {test.alpha:g} and the "
            f"correlation's size reached {test.threshold:g}.",
            "The search found the graphs with the fewest edges"
            + f" that keep the variables in their order of time ({tiers})" * bool(tiers)
            + ", and an edge was oriented only where all of them agreed.",
            "No graph fitted every test, so the closest is reported." * (not graph["fits"]),
            f"As a check, the search was repeated without about {settings.checks.test_fraction:.0%} of the "
            f"rows, and the P-values were compared with those of {settings.checks.sets:,} simulated data "
            "sets." * bool(study.ranks),
        ]
    sentences += [
        "The number of fetal heartbeats after a transfer was modelled as Poisson-binomial, with a logistic "
        "chance for each embryo, and inputs were judged by Bayes factors."
        * bool(settings.transfer.heartbeats),
        "The number of mature eggs was compared with a binomial distribution." * bool(study.maturation),
        f"The mean and variance of {in_words(study.metrics.get('hormones', []))} were regressed on the "
        "number of eggs." * bool(study.hormones),
    ]
    return Methods(sentences)
