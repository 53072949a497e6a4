"""methods.md: a paragraph for a paper, its references, and the TRIPOD+AI items that a run answers."""

import html
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from imaging.evaluation.references import REFERENCES
from imaging.files import write_text

PACKAGE_NAMES = {"torch": "PyTorch", "lightning": "Lightning", "numpy": "NumPy", "scipy": "SciPy"}
TRIPOD_ITEMS = {
    "1, 2": "Title and abstract",
    "3a–c, 4": "Background and objectives",
    "5a, 5b": "Sources and dates of the data",
    "6a–c": "Setting, eligibility and treatments",
    "7": "Data preparation",
    "8a–c": "The outcome's definition, its assessors and their blinding",
    "9a–c": "The predictors, and how and when they were measured",
    "10": "Reason for the sample size",
    "11": "Missing data",
    "12a": "How the data were partitioned",
    "12b": "Handling of predictors",
    "12c": "Type of model, its building and internal validation",
    "12d, 23b": "Differences between clusters, such as clinics",
    "12e": "Measures of performance",
    "12f, 24": "Model updating",
    "12g": "How predictions were calculated",
    "13": "Class imbalance",
    "14": "Fairness",
    "15": "Model output and thresholds",
    "16, 20c": "Differences between development and evaluation data",
    "17": "Ethical approval and consent",
    "18a–f": "Funding, conflicts, protocol, registration, and sharing of data and code",
    "19": "Patient and public involvement",
    "20a": "Flow of participants",
    "20b": "Characteristics of participants",
    "21": "Numbers in each analysis",
    "22": "The full model",
    "23a": "Performance, with confidence intervals",
    "25, 26": "Interpretation and limitations",
    "27a–c": "Use in care, and next steps",
}
DEVELOPMENT_ONLY = ("12a", "12b", "12c", "15", "22")
EVALUATION_ONLY = ("12g", "12f, 24")
IN_PARAGRAPH = "The paragraph above"


@dataclass
class Methods:
    """What a command did, for a paper. It names no patient or file.

    Attributes:
        sentences: In the past tense. Empty ones are dropped. A key of `REFERENCES` in one cites that paper.
        packages: Those whose versions matter, by their names on PyPI.
        tripod: For a prediction model, where the run answers each of the `TRIPOD_ITEMS` that it can.
        develops: Whether the model was developed here, or only evaluated.
    """

    sentences: list[str] = field(default_factory=list)
    packages: tuple[str, ...] = ("numpy", "scipy")
    tripod: Mapping[str, str] = field(default_factory=dict)
    develops: bool = True

    def write(self, path: Path) -> None:
        """Write the paragraph, the references that it cites and any checklist, as Markdown."""
        software = [f"{PACKAGE_NAMES.get(name, name)} {_version(name)}" for name in self.packages]
        tools = in_words([f"Python {platform.python_version()}", *software])
        closing = f"The analysis used the imaging package, version {_version('imaging')}, with {tools}."
        text = f"# Methods\n\n{markdown_text(' '.join([*filter(None, self.sentences), closing]))}\n"
        checklist = self._checklist() if self.tripod else ""
        if cited := [f"- {entry}\n" for key, entry in REFERENCES.items() if key in text + checklist]:
            text += "\n## References\n\n" + "".join(cited)
        write_text(path, text + checklist)

    def _checklist(self) -> str:
        other = EVALUATION_ONLY if self.develops else DEVELOPMENT_ONLY
        work = "evaluating an existing model" if self.develops else "developing a model"
        items = {number: topic for number, topic in TRIPOD_ITEMS.items() if number not in other}
        lines = [
            "\n## TRIPOD+AI\n",
            "The checklist (Collins et al., 2024) asks for reasons too. Those are yours to add.\n",
            "### Answered by this run\n\n| Item | Topic | Where |\n|---|---|---|",
            *(
                f"| {key} | {topic} | {self.tripod[key]} |"
                for key, topic in items.items()
                if key in self.tripod
            ),
            "\n### Only the author can answer\n\n| Item | Topic |\n|---|---|",
            *(f"| {key} | {topic} |" for key, topic in items.items() if key not in self.tripod),
            f"\nItems {in_words(', '.join(other).split(', '))} are for {work}, which this run did not do.\n",
        ]
        return "\n".join(lines)


@cache
def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # installed under another name, as xgboost-cpu is
        return getattr(sys.modules.get(name), "__version__", "(version unknown)")


def in_words(items: Iterable[object]) -> str:
    """Join the items that are not empty, as in "a, b and c"."""
    *first, last = [str(item) for item in items if item] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def markdown_text(text: str) -> str:
    """Return the text on one line, with nothing in it that Markdown would take for markup."""
    return re.sub(r"([\\`*\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def interval_sentences(grouped: bool, cross_validated: bool, unit: str = "image") -> list[str]:
    """Return how `Jackknife` forms its intervals. Without groups, each `unit` counts as independent."""
    size = " at the effective sample size (Korn and Graubard, 1998)" * grouped
    return [
        f"Confidence intervals are at 95%{f' and allow for groups of related {unit}s' * grouped}: exact "
        f"binomial intervals for proportions (Clopper and Pearson, 1934){size}, and for other measures t "
        f"intervals from a jackknife that leaves out one {'group' if grouped else unit} at a time.",
        "They were widened for the correlation between cross-validation folds." * cross_validated,
    ]
