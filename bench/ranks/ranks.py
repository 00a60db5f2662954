"""Time a training step on two ranks of one thread, beside PyTorch on as many.

  classifier:SIZES:ROWS                    by rows, beside DistributedDataParallel
  gpt:LAYERS,WIDTH,HEADS,CONTEXT:TEXTS     likewise
  widenet:DIM,WIDTH:ROWS                   by width, beside tensor parallelism
  scaling:DIM,WIDTH:ROWS                   `violin bench step` by width, beside one rank

ROWS and TEXTS count those of both ranks together.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cache
import harness
import models
import numpy as np
from harness import Server

DEFAULTS = ["classifier:784,512,256,10:128", "gpt:4,128,4,128:16", "widenet:1024,4096:64", "scaling:1024,4096:64"]
TURN_SECONDS, TOLERANCE = 0.4, 2e-2
REST_SECONDS = 0.15  # after which a rank that waits has gone to sleep


def scaling(sizes: str, rows: str, options: argparse.Namespace) -> dict[str, object]:
    dim, width = sizes.split(",")
    step = [options.folder / "violin", "bench", "step", "--dim", dim, "--width", width, "--batch", rows, "--threads", "1", "--json"]
    turns = [[json.loads(subprocess.check_output([options.mpiexec, "-n", n, *step])) for n in "12"] for _ in range(options.rounds)]
    one, two = ({key: statistics.median(turn[i][key] for turn in turns) for key in ("seconds_per_step", "device_bytes", "peak_process_bytes")} for i in range(2))
    shares = {"memory_share": two["device_bytes"] / one["device_bytes"], "process_peak_share": two["peak_process_bytes"] / one["peak_process_bytes"]}
    return {"speed_up": one["seconds_per_step"] / two["seconds_per_step"], **shares, "one_rank": one, "two_ranks": two}


def compare(name: str, sizes: str, rows: str, folder: Path, options: argparse.Namespace) -> dict[str, object]:
    file, server = folder / "start", options.folder / ("nets" if name == "gpt" else "models")
    if name == "gpt":
        file.with_suffix(".names").write_bytes(subprocess.check_output([server, "start", f"{name}:{sizes}:{rows}", file]))
    else:
        harness.save(getattr(models, name)([int(size) for size in sizes.split(",")], int(rows)).arrays, file)
    commands: dict[str, list[str | Path]] = {"violin": [options.mpiexec, "-n", "2", server, "cpu+width" if name == "widenet" else "cpu+rows"]}
    for build, python in {"mkl": sys.executable, "openblas": options.openblas}.items():
        for way in ["tensor", "by-hand"] if name == "widenet" else ["ddp", "ddp-compiled"]:
            commands[f"torch-{build}-{way}"] = [python, Path(__file__).with_name("torch_ranks.py"), way]
    sides, moves, start = {}, {}, harness.load(file)
    try:
        for side, command in commands.items():
            sides[side] = Server([*command, name, sizes, file], folder / side)
            sides[side].run(3)
            moves[side] = np.concatenate([a.ravel() - w.ravel() for a, w in zip(sides[side].results(), start)])
        worst = float(np.max([np.abs(move - moves["violin"]).sum() / np.abs(move).sum() for move in moves.values()]))
        if not worst < TOLERANCE:
            raise ValueError(f"after three steps, the sides differ by {worst:.1e}")
        turns: dict[str, list[float]] = {side: [sides[side].ask(2) / 2] for side in sides}
        for _ in range(options.rounds):
            for side, seconds in turns.items():
                time.sleep(REST_SECONDS)
                count = max(1, round(TURN_SECONDS / seconds[-1]))
                seconds.append(sides[side].ask(count) / count)
    finally:
        for running in sides.values():
            running.process.communicate()
    times = {side: statistics.median(seconds[1:]) for side, seconds in turns.items()}
    fastest = min(list(times)[1:], key=times.__getitem__)
    return {"lead": times[fastest] / times["violin"], "fastest_peer": fastest, "seconds": times, "differ_by": worst}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="which holds violin, models and nets, built with MPI")
    parser.add_argument("mpiexec")
    parser.add_argument("cases", nargs="*", metavar="NAME[:SIZES:ROWS]")
    parser.add_argument("--openblas", metavar="PYTHON", required=True, help="one that has PyTorch's OpenBLAS build")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_intermixed_args()
    os.environ.update(GOMAXPROCS="1", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", TORCHINDUCTOR_CACHE_DIR=str(cache.HOME / "compiled" / "torch"))
    for given in options.cases or DEFAULTS:
        name, sizes, rows = next((d for d in DEFAULTS if d.startswith(given + ":")), given).split(":")
        with tempfile.TemporaryDirectory() as folder:
            report = scaling(sizes, rows, options) if name == "scaling" else compare(name, sizes, rows, Path(folder), options)
        print(json.dumps(harness.rounded({"name": name, **report, "sizes": sizes, "batch": int(rows)})), flush=True)


if __name__ == "__main__":
    main()
