"""The typed schema of `imaging outcome fit`. docs/outcome.md explains each key."""

# ruff: noqa: RUF009  (`grid` is a `field`)

from dataclasses import dataclass, field, fields
from typing import Any

from imaging.clinical.settings import TABLE_TEXT_KEYS, Overrides, TableSettings, listed
from imaging.config.schema import Schema, between, one_of

MODELS = ("logistic", "random_forest", "svm", "xgboost", "lvq")
LVQ_VARIANTS = ("lvq1", "lvq2.1", "lvq3", "olvq1")
TINY = 1e-9


def grid(*values: Any, low: float = TINY, high: float = 1e9, among: tuple[str, ...] = ()) -> Any:
    """Return a field of values to search. Of two that score the same, the earlier wins."""
    return field(default_factory=lambda: list(values), metadata={"grid": among or (low, high)})


@dataclass
class PrepareGrid:
    """Preprocessing, searched with every model."""

    impute: list[str] = grid("median", among=("median", "mean"))
    scale: list[str] = grid("standard", among=("standard", "range"))
    rare: list[int] = grid(5, low=1)  # a category needs so many rows for a column of its own


@dataclass
class LogisticGrid:
    """Spline knots, and the inverse of the ridge penalty."""

    knots: list[int] = grid(0, 3, low=0, high=20)
    C: list[float] = grid(0.01, 0.1, 1.0, 10.0)


@dataclass
class ForestGrid:
    """Shares are of the training rows in a leaf, and of the features at a split."""

    leaf_share: list[float] = grid(0.05, 0.01, 0.002, high=0.5)
    feature_share: list[float] = grid(0.5, high=1)
    trees: list[int] = grid(100, low=1)


@dataclass
class SvmGrid:
    """`centres` is the rank of the Nyström approximation, unless `exact`."""

    gamma: list[float] = grid(0.2, 1.0)  # divided by the total variance of the features
    C: list[float] = grid(0.01, 0.1, 1.0)
    centres: list[int] = grid(80, low=1, high=5000)
    exact: bool = False


@dataclass
class BoostingGrid:
    """XGBoost's hyperparameters."""

    depth: list[int] = grid(1, 2, 3, low=1, high=12)
    learning_rate: list[float] = grid(0.1, high=1)
    min_child_weight: list[float] = grid(5.0, low=0)
    rounds: list[int] = grid(10, 30, 100, 300, low=1)


@dataclass
class LvqGrid:
    """Arguments of `LVQ`."""

    variant: list[str] = grid(*LVQ_VARIANTS, among=LVQ_VARIANTS)
    prototypes: list[int] = grid(2, 6, low=1, high=1000)
    steps: list[int] = grid(200, low=1)
    learning_rate: list[float] = grid(0.03, high=0.99)
    max_correlation: list[float] = grid(0.9, high=1)
    bags: list[int] = grid(1, low=1, high=1000)


@dataclass
class FoldSettings:
    """Nested cross-validation."""

    folds: int = between(5, 2, 100)
    inner_folds: int = between(5, 2, 100)
    repeats: int = between(1, 1, 1000)
    seed: int = between(0, 0, 2**31)


@dataclass
class HeldOutSettings:
    """The test set: another table, some rows, or a random share."""

    table: str | None = None
    filters: Overrides = None  # for that table, in place of table.filters
    rows: Overrides = None  # Year = 2018
    fraction: float = between(0.0, 0, 0.5)
    shared_patients: str = one_of("stop", "drop", "distinct")


@dataclass
class ImageSettings:
    """Image predictions to join to the table."""

    table: str | None = None
    id: str = "image"  # in the clinical table
    key: str | None = None  # in the predictions; by default the same name, or else `image`
    columns: Overrides = None
    combine: str = one_of("stop", "mean", "max")


@dataclass
class OutcomeSettings(Schema):
    """All settings of `imaging outcome fit`."""

    CONFIG = "outcome/config"
    GROUPS = ("experiment",)
    TEXT_KEYS = (
        *TABLE_TEXT_KEYS,
        *("target", "positive", "features", "exclude", "categorical", "allow", "age", "models"),
        *("group", "group_pattern", "subgroups", "test.table", "test.filters", "test.rows"),
        *("images.table", "images.id", "images.key", "images.columns"),
    )

    target: str | None = None
    positive: str | None = None
    features: Overrides = None
    exclude: Overrides = None
    categorical: Overrides = None
    allow: Overrides = None
    age: str | None = None
    group: str | None = None
    group_pattern: str | None = None
    subgroups: Overrides = None
    complete_cases: bool = False
    table: TableSettings = field(default_factory=TableSettings)
    test: HeldOutSettings = field(default_factory=HeldOutSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    split: FoldSettings = field(default_factory=FoldSettings)
    models: Overrides = ", ".join(MODELS)
    tune_by: str = one_of("log_loss", "auc", "accuracy")
    threshold: float | None = None
    bootstraps: int = between(30, 5, 1000)
    prepare: PrepareGrid = field(default_factory=PrepareGrid)
    logistic: LogisticGrid = field(default_factory=LogisticGrid)
    random_forest: ForestGrid = field(default_factory=ForestGrid)
    svm: SvmGrid = field(default_factory=SvmGrid)
    xgboost: BoostingGrid = field(default_factory=BoostingGrid)
    lvq: LvqGrid = field(default_factory=LvqGrid)
    seed: int = between(0, 0, 2**31)
    workers: int = between(0, 0, 1024)  # 0: by the cores and the size of the job

    @property
    def families(self) -> list[str]:
        """The models to fit, in their fixed order."""
        return [name for name in MODELS if name in listed(self.models, ",")]

    def rules(self) -> dict[str, object]:
        """Return each problem's message, with a true value if the settings have it."""
        test, models = self.test, listed(self.models, ",")
        test_sets = sum(map(bool, (test.table, test.rows, test.fraction)))
        rules: dict[str, object] = {
            f"models is '{self.models}'. Choose from: {', '.join(MODELS)}.": not models
            or not set(models) <= set(MODELS),
            "threshold must lie between 0 and 1.": self.threshold is not None and not 0 < self.threshold < 1,
            "Give one of test.table, test.rows and test.fraction.": test_sets > 1,
            "test.filters is for test.table. To pick test rows, use test.rows.": test.filters
            and not test.table,
            "group_pattern needs group, the column that it applies to.": self.group_pattern
            and not self.group,
            "The images settings need images.table.": self.images != ImageSettings()
            and not self.images.table,
        }
        for name in ("prepare", *MODELS):
            for setting in fields(getattr(self, name)):
                if allowed := setting.metadata.get("grid"):
                    values, words = getattr(getattr(self, name), setting.name), isinstance(allowed[0], str)
                    fits = [v in allowed if words else allowed[0] <= v <= allowed[1] for v in values]
                    if not values or not all(fits):
                        span = f"of: {', '.join(allowed)}" if words else "from {:g} to {:g}".format(*allowed)
                        rules[f"{name}.{setting.name} is {values}. List one or more {span}."] = True
        return rules
