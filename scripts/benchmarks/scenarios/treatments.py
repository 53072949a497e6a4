"""The treatment effects of `expansion`, from the table's columns to the corrected P."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from imaging.studies.expansion.design import Choices, Design, find_design
from imaging.studies.expansion.effects import ALPHA, treatment_effects
from scenarios import Outcome, Scenario, covers

# Standard deviations of the log area ratio.
COMPLEX, DISH, REPLICATE, DONOR = 0.25, 0.12, 0.2, 0.2


@dataclass
class Experiment:
    """No treatment has an effect. The method is the same for any true ratio, which only shifts the values."""

    dishes: tuple[int, ...]  # of each arm in a replicate, the control first
    replicates: int = 1
    sizes: tuple[int, int] = (10, 10)  # the fewest and most complexes in a dish
    noisy: float = 1  # multiplies the last arm's spread
    varying: float = 0  # the spread of an effect between replicates
    lost: float = 0  # share of dishes
    donors: int = 0
    donors_are: str = "pooled"  # in every dish; or "nested" in one arm
    skewed: bool = False
    named: tuple[str, ...] = ("dish", "replicate", "donor")

    def __call__(self, rng: np.random.Generator) -> dict[str, Outcome]:
        def noise(size: int | None = None) -> np.ndarray:
            return np.asarray((rng.gamma(4, size=size) - 4) / 2 if self.skewed else rng.normal(size=size))

        arms = len(self.dishes)
        days = rng.normal(0, REPLICATE, (self.replicates, 1)) + rng.normal(
            0, self.varying, (self.replicates, arms)
        )
        cows = rng.normal(0, DONOR * bool(self.donors), max(1, self.donors * arms))
        columns, values = [], []
        for day, arm in product(range(self.replicates), range(arms)):
            for dish in np.flatnonzero(rng.random(self.dishes[arm]) >= self.lost):
                count = rng.integers(*self.sizes, endpoint=True)
                donors = rng.integers(0, max(1, self.donors), count)
                if self.donors_are == "nested":
                    donors[:] = arm * self.donors + dish % self.donors
                own = (self.noisy if arm == arms - 1 else 1) * (DISH * noise() + COMPLEX * noise(count))
                values += list(days[day, arm] + cows[donors] + own)
                for donor in donors:
                    cells = {
                        "dish": f"{arm}/{dish}/{day}",
                        "replicate": f"day {day}",
                        "donor": f"cow {donor}",
                    }
                    columns.append({"treatment": f"t{arm}"} | {name: cells[name] for name in self.named})
        if len({cells["treatment"] for cells in columns}) < arms:
            return {"Interval covers": None, "Any corrected P fires": None}
        design = find_design(columns, Choices(control="t0"))
        assert isinstance(design, Design)
        effects = treatment_effects(
            np.array(values), np.ones(len(values)), design.treatments, design.control, design.factors(False)
        )
        tested = [effect for effect in effects if not effect.not_tested]
        return {
            "Interval covers": np.mean([covers(vars(effect), 1) for effect in tested]) if tested else None,
            "Any corrected P fires": any(each.p_adjusted < ALPHA for each in tested) if tested else None,
        }


EXPERIMENTS = {
    "2 arms of 2 dishes": Experiment((2, 2)),
    "4 arms of 3 dishes": Experiment((3,) * 4),
    "2 arms of 3 dishes, one 3 times as noisy": Experiment((3, 3), noisy=3),
    "6 control dishes and 2 treated": Experiment((6, 2)),
    "6 control dishes and 3 treated, twice as noisy": Experiment((6, 3), noisy=2),
    "3 arms of 4 dishes of 2 to 25 complexes, skewed": Experiment((4,) * 3, sizes=(2, 25), skewed=True),
    "4 arms in 3 replicates, one arm 3 times as noisy": Experiment(
        (1,) * 4, 3, noisy=3, named=("replicate",)
    ),
    "2 arms in 2 replicates of 3 dishes": Experiment((3, 3), 2),
    "2 arms in 3 replicates of 2 dishes; the effect varies": Experiment((2, 2), 3, varying=0.15),
    "3 arms in 5 replicates; a fifth of the dishes lost": Experiment((1,) * 3, 5, (4, 15), lost=0.2),
    "2 arms of 3 dishes, with 6 donors pooled": Experiment((3, 3), donors=6),
    "2 arms of 4 dishes, with 25 donors pooled": Experiment((4, 4), donors=25),
    "2 arms of 3 donors, with 2 dishes each": Experiment((6, 6), donors=3, donors_are="nested"),
}


def scenarios() -> Iterator[Scenario]:
    for setting, experiment in EXPERIMENTS.items():
        yield Scenario(setting, experiment, 1000)
