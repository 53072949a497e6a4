"""methods.md says what ran, and nothing else."""

import ast
import json
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest

import imaging
from imaging.config.settings import AugmentSettings
from imaging.evaluation.methods import TRIPOD_ITEMS, Methods
from imaging.evaluation.references import REFERENCES
from imaging.runs.recipe_text import training_sentences
from imaging.tasks.protocols import TaskMethods


def test_a_cross_validation_is_described_from_its_own_files(classifier_run, embryos, rows):
    text, table = (classifier_run / "methods.md").read_text("utf-8"), rows(classifier_run / "splits.csv")
    temperature = json.loads((classifier_run / "model/model.json").read_bytes())["calibration"]["temperature"]
    for phrase in (
        f"held 60 images in {len({row['unit'] for row in table})} groups",
        "3-fold cross-validation on stratified random folds",
        "each of 2 rounds",
        "32 × 32 pixels",
        "started from random weights. Only the head was trained",
        "1 fixed view and 2 random views",
        f"temperature of {temperature:.2f}",
        "widened",
        "- Guo C,",
    ):
        assert phrase in text
    assert not any(word in text for word in ("pretrained", "Oquab", "nested", "AdamW", embryos.parent.name))
    assert not any(Path(row["image"]).stem in text for row in table)
    listed = re.findall(r"^\| (\d.*?) \|", text, re.MULTILINE)
    assert sorted([*listed, "12f, 24", "12g"]) == sorted(TRIPOD_ITEMS)


@pytest.mark.parametrize(
    ("words", "said", "unsaid"),
    [
        ([], ["pretrained", "frozen", "No augmentation", "L-BFGS", "trained again"], ["learning rate"]),
        (["experiment=finetune", "trainer.head_first=true"], ["fitted first", "AdamW"], ["frozen"]),
        (
            ["task=cumulus", "optim=sgd", "trainer.keep=best", "trainer.patience=3", "init_from=/secret/run"],
            [
                "an earlier model",
                "stochastic gradient",
                "at most",
                "after 3 epochs",
                "lowest validation loss",
            ],
            ["secret", "pretrained", "AdamW", "fitted first"],
        ),
        (
            [
                "experiment=finetune",
                *(f"+{key}._target_=my.{key.title()}" for key in ("network", "loss_fn", "optimizer")),
                *("+scheduler._target_=my.Decay", "+transform._target_=my.Warp", "+transform.file=/secret"),
            ],
            ["its own code", "my.Loss_Fn", "my.Optimizer", "my.Decay", "my.Warp"],
            ["secret", "pretrained", "AdamW", "cosine", "the task's loss", "fitted first"],
        ),
    ],
)
def test_the_recipe_follows_the_settings(words, said, unsaid):
    text = " ".join(training_sentences(imaging.configure(*words), TaskMethods()))
    assert [each for each in said if each not in text] == [each for each in unsaid if each in text] == []


def test_every_augmentation_is_named():
    settings = imaging.configure("task=cumulus")
    texts = {
        " ".join(
            training_sentences(replace(settings, augment=AugmentSettings(flips=False, **on)), TaskMethods())
        )
        for on in [{}, *({each.name: 0.1} for each in fields(AugmentSettings) if each.type is float)]
    }
    assert len(texts) == len(fields(AugmentSettings)) - 1  # all but views and flips, and none


def test_every_citation_in_the_source_has_its_reference():
    files = [path for path in Path(imaging.__file__).parent.rglob("*.py") if path.name != "references.py"]
    sources = [text for path in files if re.search("Methods|methods.md", text := path.read_text("utf-8"))]
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    strings = " | ".join(n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    pattern = r"(?:van der )?[A-Z]\w+(?: et al\.| and [A-Z]\w+)?, (?:19|20)\d\d\b"
    assert set(re.findall(pattern, strings)) == set(REFERENCES)


def test_users_text_stays_text_and_only_cited_papers_are_listed(tmp_path):
    Methods(["Class <b>[a](b)\n# c (Holm, 1979).", ""], ("not-installed",)).write(tmp_path / "methods.md")
    title, paragraph, heading, references = (tmp_path / "methods.md").read_text("utf-8").split("\n\n")
    assert paragraph.startswith(r"Class &lt;b&gt;\[a\](b) # c (Holm, 1979). The analysis used")
    assert (title, heading, references) == ("# Methods", "## References", f"- {REFERENCES['Holm, 1979']}\n")
