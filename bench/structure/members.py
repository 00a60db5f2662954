"""Measure the default method with and without its survey and its evolution strategy.

    members.py [BBOB_INSTANCE]

The survey is measured as in bbob.py, but at dim 2, 5 and 10 after 30 and 60 queries. The evolution strategy is measured by the
gap that is left after 1,500 queries, on BBOB's rugged functions at dim 40. The output is two Markdown tables.
"""

import contextlib
import itertools
import sys
import warnings

import ablation
import bbob
import numpy as np
from cma import bbobbenchmarks

RUGGED = {15: "Rastrigin", 16: "Weierstrass", 17: "Schaffer", 19: "Griewank-Rosenbrock", 23: "Katsuura", 24: "Lunacek"}


def gaps(arguments: tuple[str, ...], number: int, dim: int, instance: int, budget: int) -> np.ndarray:
    """Return the least distance above the optimum after each query."""
    (function, optimum), found = bbobbenchmarks.instantiate(number, iinstance=instance), list[float]()

    def cost(x: np.ndarray) -> float:
        if len(found) == budget:
            raise bbob.Spent
        found.append(float(function(x)))
        return found[-1]

    with contextlib.suppress(bbob.Spent):
        ablation.without(arguments, bbob.BOUND, cost, dim, instance)
    return np.asarray(np.minimum.accumulate(found + found[-1:] * (budget - len(found))) - optimum)


def main() -> None:
    warnings.simplefilter("ignore")
    instance = bbob.instances(sys.argv[1:])[0]
    print("| opening | BBOB after 30 | BBOB after 60 |\n|" + " --- |" * 3)
    for name, arguments in ("survey", ("-explore",)), ("differences", ("survey",)):
        runs = np.array([gaps(arguments, number, dim, instance, 60) for number, dim in itertools.product(bbob.GROUPS["all"], (2, 5, 10))])
        print(f"| {name} |", " | ".join(f"{100 * np.mean(runs[:, count - 1, None] <= bbob.TARGETS):.1f}" for count in (30, 60)), "|", flush=True)
    print("\n| function | gap | gap without CMA-ES |\n|" + " --- |" * 3)
    for number, name in RUGGED.items():
        print(f"| {name} |", " | ".join(f"{gaps(left_out, number, 40, instance, 1500)[-1]:.3g}" for left_out in ((), ("evolution",))), "|", flush=True)


if __name__ == "__main__":
    main()
