"""Replays known labels, to count the answers that `imaging label` needs against other orders.

    imaging embed day5/five_class.csv --out runs/embed
    python scripts/benchmarks/labelling.py runs/embed

The table needs `label` (1 to 5) and `fold`. Answers come from four folds, and the fifth scores the default
recipe's head. That head is solved here in NumPy, since thousands of them are fitted.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from imaging.data.tables import read_table
from imaging.studies.labelling.inputs import RANDOM_SHARE
from imaging.studies.labelling.selection import directions, fit_head, most_useful

COUNTS = [20, 30, 40, 50, 60, 70, 80, 90, 100, 115, 130, 150]
TARGET = 0.75
L2, COARSE_WEIGHT = 20, 4  # as in conf/model/dinov2.yaml
COARSE = np.array([0, 0, 1, 1, 1])


def default_head(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return the test images' classes by a penalised softmax with the hierarchical loss."""
    train, test = ((each - train.mean(0)) / (train.std(0) + 1e-6) for each in (train, test))
    # The weights lie in the span of the training images. Scaling that basis makes L-BFGS converge quickly.
    values, vectors = np.linalg.eigh(train @ train.T)
    values, vectors = values[values > 1e-6], vectors[:, values > 1e-6]
    scale = (0.2 * values + L2) ** -0.5
    basis = train.T @ vectors * values**-0.5 * scale
    design, tested = (
        np.c_[each @ basis, np.full(len(each), (0.2 * len(train)) ** -0.5)] for each in (train, test)
    )
    penalty, fine, coarse = (
        np.r_[L2 * scale**2, 0][:, None],
        np.eye(5)[labels],
        COARSE[labels, None] == COARSE,
    )

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, 5)
        p = softmax(design @ weights, 1)
        p_coarse = (p * coarse).sum(1, keepdims=True)
        value = -np.log(p[fine > 0]).sum() - COARSE_WEIGHT * np.log(p_coarse).sum()
        slope = design.T @ (p - fine + COARSE_WEIGHT * (p - p * coarse / p_coarse))
        return value + (penalty * weights**2).sum() / 2, (slope + penalty * weights).ravel()

    fitted = minimize(
        loss, np.zeros(5 * design.shape[1]), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}
    )
    return (tested @ fitted.x.reshape(-1, 5)).argmax(1)


STRATEGIES = {
    "margin": lambda others, known, margins: margins.argmin(),
    "diversity (k-centre)": lambda others, known, margins: (others @ known.T).max(1, initial=-1).argmin(),
    "typicality (herding)": lambda others, known, margins: most_useful(others, known, 0 * margins, 1)[0],
    "label's choice": lambda others, known, margins: most_useful(others, known, margins, 1)[0],
}


def replay(features: np.ndarray, labels: np.ndarray, strategy: str, share: float) -> list[int]:
    """Return the order of the answers. The images come in random order, and the first `share` are drawn."""
    reserved = round(share * len(labels))
    drawn, pool, chosen, order = list(range(reserved)), list(range(reserved, len(labels))), [], []
    vectors = np.zeros(features.shape, np.float32)
    if pool:
        vectors[pool] = directions(features[pool])
    for count in range(1, COUNTS[-1] + 1):
        if drawn and reserved - len(drawn) + 1 <= share * count + 1e-9:
            order.append(drawn.pop(0))
            continue
        answered = chosen[:-1]  # the page lines up an image before it has the last answer
        margins = fit_head(vectors[answered], list(map(str, labels[answered])), vectors[pool])[1]
        chosen.append(
            pool.pop(STRATEGIES[strategy](vectors[pool], vectors[chosen], margins) if chosen else 0)
        )
        order.append(chosen[-1])
    return order


def answers_needed(curve: np.ndarray) -> float:
    """Return where the mean accuracy first reaches the target, between the counts that were scored."""
    return float(np.interp(TARGET, np.maximum.accumulate(curve), COUNTS, right=np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embedded", type=Path, help="the folder of imaging embed")
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    features = np.load(options.embedded / "embeddings.npy").astype(float)
    rows = read_table(options.embedded / "images.csv", ["label", "fold"]).rows
    labels, folds = np.array([int(row["label"]) - 1 for row in rows]), np.array([row["fold"] for row in rows])
    print("Accuracy after", COUNTS, "answers")
    for strategy, share in [
        ("random", 1),
        *((name, 0) for name in STRATEGIES),
        ("label's choice", RANDOM_SHARE),
    ]:
        correct = np.zeros((options.seeds, len(COUNTS)))
        for seed in range(options.seeds):
            for number, fold in enumerate(np.unique(folds)):
                test = folds == fold
                pool = np.random.default_rng([1000 + seed, number]).permutation(np.flatnonzero(~test))
                order = pool[replay(features[pool], labels[pool], strategy, share)]
                for place, count in enumerate(COUNTS):
                    predicted = default_head(features[order[:count]], labels[order[:count]], features[test])
                    correct[seed, place] += (predicted == labels[test]).sum()
        curves = correct / len(labels)
        resampled = np.random.default_rng(0).choice(curves, (1000, len(curves))).mean(1)
        low, high = np.percentile(list(map(answers_needed, resampled)), [2.5, 97.5], method="nearest")
        print(
            f"{strategy}, random share {share}: {answers_needed(curves.mean(0)):.0f} answers "
            f"({low:.0f} to {high:.0f} over seeds)\n  {curves.mean(0).round(3)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
