"""What compare says in methods.md."""

from typing import Any

from imaging.evaluation.methods import Methods, in_words
from imaging.evaluation.report import counted


def comparison_methods(results: dict[str, Any], measure: str) -> Methods:
    """Return the methods of a comparison. `results` is its metrics.json, and `measure` ranks it."""
    recipes = results["recipes"]
    seeds = sorted(len(entry["runs"]) for entry in recipes)
    varied = in_words(dict.fromkeys(key for entry in recipes for key in entry["settings"]))
    each = f"{seeds[0]} to " * (seeds[0] < seeds[-1]) + counted(seeds[-1], "seed")
    several, repeated = len(recipes) > 1, sum(count > 1 for count in seeds) > 1
    return Methods(
        [
            f"The comparison covered {counted(len(recipes), 'training recipe')} with {each} each, scored on "
            f"the same {results['images']:,} {results['scored_on']} images in "
            f"{counted(results['units'], 'independent group')}.",
            f"The recipes differed in the settings {varied}." * bool(varied),
            f"They were ranked by the measure “{measure}”, averaged over seeds." * several,
            "Each difference has a 95% interval from a paired jackknife that leaves out one group at a time."
            * several,
            "Differences over seeds were tested by the larger P of the Games-Howell test (Games and Howell, "
            "1976) and Welch's t-test with Bonferroni's correction." * repeated,
            "The best recipe's score was corrected for having been picked, by a bootstrap over groups that "
            "picks again in each resample." * bool(results["corrected_for_picking"]),
        ]
    )
