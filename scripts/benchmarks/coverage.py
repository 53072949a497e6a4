"""Simulate intervals and tests where the truth is known, and print a Markdown table for each module.

A 95% interval should cover 92 to 98% of the time, and a 5% test should fire in at most 7%.
"""

import argparse
import importlib
import pkgutil
import re
import zlib

import numpy as np
import scenarios


def simulate(scenario: scenarios.Scenario, seed: int, effort: float) -> dict[str, str]:
    """Return each figure's rate as text, with the share of studies that got no result."""
    rng = np.random.default_rng([seed, zlib.crc32(scenario.setting.encode())])
    trials = [scenario.trial(rng) for _ in range(max(1, round(scenario.repeats * effort)))]
    rates = {}
    for figure in dict.fromkeys(figure for trial in trials for figure in trial):
        given = [outcome for trial in trials if (outcome := trial.get(figure)) is not None]
        rates[figure] = f"{100 * np.mean(given):.1f}" if given else "none"
        if given and (withheld := 1 - len(given) / len(trials)) >= 0.01:
            rates[figure] += f" (none in {withheld:.0%})"
    return rates


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=known, help=f"any of {', '.join(known)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1, help="multiplies the number of simulated studies")
    parser.add_argument("--only", default="", help="a regular expression that the setting must match")
    args = parser.parse_args()
    for name in args.modules:
        header = None
        for scenario in importlib.import_module(f"scenarios.{name}").scenarios():
            if not re.search(args.only, scenario.setting):
                continue
            rates = simulate(scenario, args.seed, args.effort)
            if header != list(rates):  # scenarios with the same figures share a table
                header = list(rates)
                print(f"\n| Setting | Studies | {' | '.join(header)} |\n|{'---|' * (len(header) + 2)}")
            studies = max(1, round(scenario.repeats * args.effort))
            print(f"| {scenario.setting} | {studies} | {' | '.join(rates.values())} |", flush=True)


if __name__ == "__main__":
    main()
