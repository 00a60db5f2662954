"""Measure the built-in problems' figures, with the standard library alone.

    builtin.py [queries|regret|certificates]...

Run it from the project's root after `make build`. The output is Markdown.
"""

import concurrent.futures
import csv
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile

RUNS = [
    *(f"sparse-net --dim {dim}" for dim in (100, 1000, 10000)),
    *(f"sparse-net --dim 100 {flags}" for flags in ("--paper", "--learner adam", "--ensemble 4")),
    "sparse-net --dim 10000 --model auto",
    *(f"saddle --dim 100{flags}" for flags in ("", " --no-curvature", " --model auto")),
    "concave-net --dim 1000",
    *(f"sparse-linear --dim {dim}" for dim in (10000, 100000)),
    *(f"finite-linear --dim {dim}" for dim in (10, 1000, 100000)),
    "logistic --dim 1000",
    *(f"optimism-trap --size {size} --compare" for size in (10, 100, 1000, 10000)),
    "relu-needle",
]


def run(flags, seeds=10):
    """The report of each seed. The runs share the cores, so their times mean nothing."""

    def one(seed):
        command = ["bin/violin", "run", *flags.split(), "--seed", str(seed), "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True, env=os.environ | {"GOMAXPROCS": "1"}).stdout)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(one, range(seeds)))


def needed(reports):
    return sorted(report["queries_to_target"] or math.inf for report in reports)


def text(count):
    return "missed" if count == math.inf else f"{count:,.0f}"


def queries():
    print("| violin run | median | least | most | note |\n| --- | --- | --- | --- | --- |")
    for flags in RUNS:
        reports = run(flags)
        counts, note = needed(reports), ""
        if "compare" in reports[0]:
            note = "UCB needs " + text(statistics.median(report["compare"][-1]["queries"] for report in reports))
        elif counts[-1] == math.inf:
            note = f"{counts.count(math.inf)} missed; median gain {statistics.median(r['share_of_gain'] for r in reports):.0%}"
        print(f"| `{flags}` | {text(statistics.median(counts))} | {text(counts[0])} | {text(counts[-1])} | {note} |", flush=True)


def regret():
    print("| problem | queries | share of the cumulative regret added in their second half |\n| --- | --- | --- |")
    for problem, budget in {"sparse-net": 1000, "saddle": 1500, "concave-net": 1000, "sparse-linear": 800, "finite-linear": 200, "logistic": 200, "optimism-trap": 200, "noisy-linear": 6000}.items():
        shares = []
        for seed in range(10):
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run(["bin/violin", "run", problem, "--budget", str(budget), "--seed", str(seed), "--out", folder], capture_output=True, check=True)
                with open(f"{folder}/trace.csv") as trace:
                    sums = [float(row["cumulative_regret"]) for row in csv.DictReader(trace)]
            shares.append(1 - sums[len(sums) // 2] / sums[-1])
        print(f"| `{problem}` | {budget:,} | {statistics.median(shares):.1%} |", flush=True)


def certificates():
    print("| violin run | yes | probes' queries |\n| --- | --- | --- |")
    for flags in (f"sparse-net --dim {dim} --budget 1000 --certify{model}" for model in ("", " --model auto") for dim in (100, 10000)):
        found = [report["certificate"] for report in run(flags)]
        print(f"| `{flags}` | {sum(c['answer'] == 'yes' for c in found)} of 10 | {max(c['queries'] for c in found)} |", flush=True)


for table in sys.argv[1:] or ["queries", "regret", "certificates"]:
    {f.__name__: f for f in (queries, regret, certificates)}[table]()
    print()
