"""Each embryo's chance to implant, from transfers in which only the count of heartbeats is known.

The plain model makes that count Poisson-binomial. The cycle term is a chance that the cycle lets any embryo
implant, and the twinning term a chance that an implanted embryo gives two heartbeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import comb, expit, log_expit, logit

from imaging.clinical.graph.evidence import Orders, Posterior, choose_orders, maximise
from imaging.clinical.graph.regression import Basis, Regression
from imaging.evaluation.intervals import Estimate

TWINNING_CENTRE = logit(0.02)  # of its prior; one centred on a half would inflate it in a small study


class Terms(NamedTuple):
    """Which terms a model adds to the plain one."""

    cycle: bool
    twinning: bool


MODELS = {
    "plain": Terms(False, False),
    "cycle term": Terms(True, False),
    "twinning term": Terms(False, True),
    "both terms": Terms(True, True),
}


@dataclass(frozen=True)
class Transfers:
    """Embryos' inputs, and their cycles' outcomes."""

    names: list[str]
    values: np.ndarray  # (embryos, inputs), cycle after cycle
    embryos: np.ndarray  # for each cycle, as are the rest
    heartbeats: np.ndarray
    clusters: np.ndarray

    def take(self, cycles: np.ndarray) -> Transfers:
        """Return the cycles in that mask."""
        rest = (each[cycles] for each in (self.embryos, self.heartbeats, self.clusters))
        return Transfers(self.names, self.values[cycles.repeat(self.embryos)], *rest)

    def of_size(self, size: int) -> np.ndarray:
        """Return the (cycles, size, inputs) values of the transfers of so many embryos."""
        chosen = self.embryos == size
        return self.values[chosen.repeat(self.embryos)].reshape(chosen.sum(), size, len(self.names))


def count_likelihood(
    logits: np.ndarray, heartbeats: np.ndarray, terms: Terms
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cycle's log likelihood, with its gradient and minus its Hessian in the logits.

    A row of `logits` has the embryos', then those of the terms in use. The sum runs over which embryos
    implant and whether the cycle lets them; the derivatives are moments of those states (Louis's identity).
    """
    coins = logits.shape[1] - terms.twinning
    states = np.array(list(product((0.0, 1.0), repeat=coins)))
    implanted = states[:, :-1].sum(1) * states[:, -1] if terms.cycle else states.sum(1)
    splits = np.arange(heartbeats.max() + 1)[:, None] - implanted
    ways = comb(implanted, splits) if terms.twinning else splits == 0
    log_ways = np.log(ways, out=np.full(ways.shape, -np.inf), where=ways > 0, dtype=float)[heartbeats]
    chance, normaliser = expit(logits), -log_expit(-logits)
    joint = log_ways + logits[:, :coins] @ states.T - normaliser[:, :coins].sum(1, keepdims=True)
    if terms.twinning:
        joint += splits[heartbeats] * logits[:, -1:] - implanted * normaliser[:, -1:]
        states = np.column_stack([states, implanted])
    peak = joint.max(1, keepdims=True)
    weights = np.exp(joint - peak)
    total = weights.sum(1, keepdims=True)
    weights /= total
    mean = weights @ states
    squares = weights @ (states[:, :, None] * states[:, None]).reshape(len(states), -1)
    spread = squares.reshape(*mean.shape, -1) - mean[:, :, None] * mean[:, None]
    gradient, diagonal = mean - chance, chance * (1 - chance)
    if terms.twinning:
        slope = -1 - chance[:, -1]  # of the twinning score in the number implanted
        gradient[:, -1] = heartbeats + slope * mean[:, -1]
        diagonal[:, -1] *= mean[:, -1]
        spread[:, -1] *= slope[:, None]
        spread[:, :, -1] *= slope[:, None]
    return (peak + np.log(total))[:, 0], gradient, diagonal[:, :, None] * np.eye(logits.shape[1]) - spread


class Implantation:
    """Fits of one model to one set of transfers. Without twinning, a count is capped at the embryos.

    The log likelihood is divided by `design_effect`, as related cycles carry less evidence.
    """

    def __init__(self, transfers: Transfers, terms: Terms, design_effect: float = 1.0) -> None:
        self.terms, self.basis, self.inputs = terms, Basis(transfers.values), range(len(transfers.names))
        self.fit, self._latest = cache(self._fit), np.zeros(Basis.positions([len(self.inputs)], [1])[1] + 2)
        self._blocks = []
        for size in np.unique(transfers.embryos):
            values = transfers.of_size(size)
            counts = transfers.heartbeats[transfers.embryos == size].clip(max=size * (1 + terms.twinning))
            # A register has far fewer distinct rows than cycles.
            rows = np.column_stack([values.reshape(len(values), -1), counts])
            _, first, times = np.unique(rows, axis=0, return_index=True, return_counts=True)
            self._blocks.append((values[first], counts[first], times / design_effect))

    def best(self, allowed: Sequence[range] | None = None) -> tuple[Orders, Posterior]:
        """Return the polynomial orders with most evidence, and their fit."""
        return choose_orders(self.fit, allowed or self.basis.allowed(self.inputs))

    def chance_of(self, heartbeats: int, transfers: Transfers, orders: Orders) -> np.ndarray:
        """Return each cycle's chance of exactly so many heartbeats."""
        chances = np.zeros(len(transfers.embryos))
        for size in np.unique(transfers.embryos):
            if heartbeats <= size * (1 + self.terms.twinning):
                logits = self._logits(self._design(transfers.of_size(size), orders), self.fit(orders).mode)
                counts = np.full(len(logits), heartbeats)
                chances[transfers.embryos == size] = np.exp(count_likelihood(logits, counts, self.terms)[0])
        return chances

    def term_chance(self, name: str, orders: Orders) -> Estimate:
        """Return the chance of the term `cycle` or `twinning`, with its profile likelihood interval.

        A prior on the logit would rule out the chances 1 and 0, which mean that there is no such effect.
        """
        fit = self.fit(orders)
        at, centre = (len(fit.mode) - sum(self.terms), 0.0) if name == "cycle" else (-1, TWINNING_CENTRE)
        if fit.covariance[at, at] < 0.1**2:  # the prior hardly matters
            return {key: expit(value + centre) for key, value in _estimate(fit, at).items()}
        designs = [self._design(values, orders) for values, _, _ in self._blocks]
        free = np.delete(np.arange(len(fit.mode)), at)

        @cache
        def deviance(chance: float) -> float:
            def likelihood(others: np.ndarray) -> Any:
                parameters = np.full(len(fit.mode), logit(np.clip(chance, 1e-6, 1 - 1e-6)) - centre)
                parameters[free] = others
                value, gradient, curvature = self._likelihood(designs, parameters)
                return value, gradient[free], curvature[np.ix_(free, free)]

            try:
                return -2 * maximise(likelihood, fit.mode[free]).log_evidence
            except np.linalg.LinAlgError:
                return 1e12

        best = min(
            0.0, 1.0, minimize_scalar(deviance, bounds=(0, 1), options={"xatol": 2e-4}).x, key=deviance
        )
        # With no event seen, chi-squared would allow 1.9 expected ones; the rule of three allows 3.
        limit = deviance(best) + (2 * 3 if name == "twinning" and best == 0 else 1.96**2)
        low, high = (
            end if deviance(end) < limit else brentq(lambda x: deviance(x) - limit, best, end, xtol=2e-4)
            for end in (0.0, 1.0)
        )
        return {"value": best, "ci_low": low, "ci_high": high}

    def design_effect(self, transfers: Transfers) -> float:
        """Return the largest factor by which related cycles raise a linear coefficient's variance."""
        orders = (1,) * len(self.inputs)
        fit, scores = self.fit(orders), np.zeros((len(transfers.embryos), 1 + len(orders) + sum(self.terms)))
        for size in np.unique(transfers.embryos):
            design, chosen = self._design(transfers.of_size(size), orders), transfers.embryos == size
            counts = transfers.heartbeats[chosen].clip(max=size * (1 + self.terms.twinning))
            gradient = count_likelihood(self._logits(design, fit.mode), counts, self.terms)[1]
            scores[chosen] = np.einsum("cl,clp->cp", gradient, design)
        influences = (scores @ fit.covariance).T[: 1 + len(orders)]
        return max(1.0, *((np.bincount(transfers.clusters, x) ** 2).sum() / (x @ x) for x in influences))

    def _design(self, values: np.ndarray, orders: Orders) -> np.ndarray:
        """Return shape (cycles, logits, parameters): the series' coefficients, then the terms."""
        cycles, size, inputs = values.shape
        series, more = (
            self.basis.expand(values.reshape(cycles * size, inputs), self.inputs, orders),
            sum(self.terms),
        )
        width = series.shape[1]
        design = np.zeros((cycles, size + more, width + more))
        design[:, :size, :width], design[:, size:, width:] = series.reshape(cycles, size, width), np.eye(more)
        return design

    def _logits(self, design: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        logits = np.tensordot(design, parameters, 1)
        logits[:, -1] += TWINNING_CENTRE * self.terms.twinning
        return logits

    def _likelihood(self, designs: list[np.ndarray], parameters: np.ndarray) -> Any:
        parts = []
        for design, (_, counts, times) in zip(designs, self._blocks, strict=True):
            value, gradient, curvature = count_likelihood(
                self._logits(design, parameters), counts, self.terms
            )
            flat = design.reshape(-1, len(parameters))
            bent = (times[:, None, None] * curvature @ design).reshape(flat.shape)
            parts.append((times @ value, (times[:, None] * gradient).ravel() @ flat, flat.T @ bent))
        return tuple(map(sum, zip(*parts, strict=True)))

    def _fit(self, orders: Orders) -> Posterior:
        designs = [self._design(values, orders) for values, _, _ in self._blocks]
        used = [*Basis.positions(self.inputs, orders), *range(-sum(self.terms), 0)]
        posterior = maximise(partial(self._likelihood, designs), self._latest[used])
        self._latest[:] = 0
        self._latest[used] = posterior.mode
        return posterior


def compare_inputs(transfers: Transfers, terms: Terms) -> tuple[Regression, dict[str, Any]]:
    """Return the best model, and its metrics: each input's Bayes factor and slope, and each term's chance."""
    related = len(np.unique(transfers.clusters)) < len(transfers.clusters)
    plain = terms._replace(cycle=False)
    design_effect = Implantation(transfers, plain).design_effect(transfers) if related else 1.0
    model = full = Implantation(transfers, terms, design_effect)
    chances = {"cycle": full.term_chance("cycle", full.best()[0])} if terms.cycle else {}
    if terms.cycle and chances["cycle"]["ci_high"] == 1:  # not shown, so left out
        model, chances["cycle"]["value"] = Implantation(transfers, plain, design_effect), 1.0
    allowed = model.basis.allowed(model.inputs)

    def best_with(index: int, orders: range) -> tuple[Orders, Posterior]:
        return model.best([*allowed[:index], orders, *allowed[index + 1 :]])

    sides = [(best_with(index, range(1)), best_with(index, allowed[index][1:])) for index in model.inputs]
    # A stepwise search can stop short, so every model found counts for every input.
    found = dict([model.best(), *(each for pair in sides for each in pair)])
    orders = max(found, key=lambda each: found[each].log_evidence)
    inputs = []
    for index, name in enumerate(transfers.names):
        with_it, without = (
            max(fit.log_evidence for each, fit in found.items() if bool(each[index]) == used)
            for used in (True, False)
        )
        # The interval also allows for a cycle effect that is too weak to show.
        slope, other = (
            _estimate(each.fit((*orders[:index], 1, *orders[index + 1 :])), 1 + sum(orders[:index]))
            for each in (model, full)
        )
        slope |= {key: pick(slope[key], other[key]) for key, pick in (("ci_low", min), ("ci_high", max))}
        inputs.append(
            {"input": name, "order": orders[index], "log_bayes_factor": with_it - without}
            | {"logit_per_sd": slope}
        )
    best = found[orders]
    if terms.twinning:
        chances["twinning"] = model.term_chance("twinning", orders)
    return Regression(model.basis, tuple(model.inputs), orders, best, logistic=True), {
        "cycles": len(transfers.embryos),
        "embryos": len(transfers.values),
        "more_heartbeats_than_embryos": int((transfers.heartbeats > transfers.embryos).sum()),
        "log_evidence": best.log_evidence,
        "inputs": inputs,
        "chances": chances,
        "cycle_effect": model.terms.cycle,
        "design_effect": design_effect,
    }


def predict_twins(train: Transfers, test: Transfers) -> list[dict[str, Any]]:
    """Return the held-out twins and each model's forecast of them, by the number of embryos."""
    twins, rows = test.heartbeats == 2, []
    subsets = {"all": test.embryos > 0} | {
        str(size): test.embryos == size for size in np.unique(test.embryos)
    }
    for name, terms in MODELS.items():
        model = Implantation(train, terms)
        chance = model.chance_of(2, test, model.best()[0])
        rows += [
            {
                "model": name,
                "embryos": size,
                "cycles": int(among.sum()),
                "observed": int(twins[among].sum()),
                "expected": chance[among].sum(),
                "sd": np.sqrt(chance[among] @ (1 - chance[among])),
                "brier": np.mean((chance - twins)[among] ** 2),
            }
            for size, among in subsets.items()
        ]
    return rows


def _estimate(posterior: Posterior, index: int) -> dict[str, float]:
    value, error = posterior.mode[index], 1.96 * np.sqrt(posterior.covariance[index, index])
    return {"value": value, "ci_low": value - error, "ci_high": value + error}
