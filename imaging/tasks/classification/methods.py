"""What methods.md says of a classifier."""

from imaging.config.settings import Settings
from imaging.evaluation.methods import in_words
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.targets import Labels
from imaging.tasks.image_level.protocols import LOCATING
from imaging.tasks.protocols import TaskMethods

MEASURES = (
    "Performance was measured by accuracy, balanced accuracy, sensitivity, specificity, predictive values, "
    "the area under the ROC curve, kappa, log loss, the Brier score and calibration plots. An image in which "
    "no embryo was found counted as wrong."
)


def classifier_methods(
    classes: Hierarchy, temperature: float | None, targets: Labels | None, settings: Settings | None
) -> TaskMethods:
    """Return the sentences for one target. `temperature` is the stored model's, if it is to be given."""
    graders = len(targets.label_columns) if targets else 0
    fitted = f", with a temperature of {temperature:.2f} in the final model" if temperature else ""
    return TaskMethods(
        reference=f"Up to {graders} graders labelled each image; their majority was the reference."
        * bool(graders),
        locating=LOCATING,
        loss=_loss(classes, settings, bool(graders)) if settings else "",
        calibration="Probabilities were calibrated on the validation images by temperature scaling "
        f"(Guo et al., 2017){fitted}.",
        output=f"The model gave probabilities for the classes {class_list(classes)}. {_rule(classes)}",
        imbalance="Classes were neither resampled nor reweighted in training.",
        measures=MEASURES,
    )


def class_list(classes: Hierarchy) -> str:
    """Return the classes that the model learnt, with their meanings and any coarse classes."""
    meanings = classes.meanings
    fine = in_words(f"{name} ({meanings[name]})" if name in meanings else name for name in classes.seen)
    if classes.is_flat or not classes.predicted_coarse:
        return fine
    coarse = in_words(f"{name} ({', '.join(members)})" for name, members in classes.members.items())
    return f"{fine}, which were summed into {coarse}"


def _rule(classes: Hierarchy) -> str:
    rule = "the likeliest class was predicted"
    if classes.balance:
        rule = "the class was predicted whose probability was highest relative to its prevalence"
    if classes.wanted:
        measure, wanted = classes.wanted
        return (
            f"The class {classes.positive} was predicted from a threshold, set on the validation images for "
            f"a {measure} of {wanted:g}."
        ) + f" On either side of it, {rule}." * (len(classes.seen) > 2)
    return f"{'For each image' if classes.is_flat else 'At each level'}, {rule}."


def _loss(classes: Hierarchy, settings: Settings, shares: bool) -> str:
    weights, loss = settings.loss, "the cross-entropy"
    if weights.coarse and not classes.is_flat:
        loss += (
            f" of the fine and the coarse classes, weighted {weights.cross_entropy:g} to {weights.coarse:g}"
        )
    loss += " against the share of graders who gave each label" * shares
    return loss + f", with label smoothing of {weights.label_smoothing:g}" * bool(weights.label_smoothing)
