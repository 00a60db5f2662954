"""What the comparisons with JAX and PyTorch share: check that all sides agree, then time them in turns."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
ROUNDS, BLOCK_SECONDS = 11, 0.08
DEVICES = ["cpu", "cuda", "cuda+tf32"]
# With TF32 a few gradients in ten thousand change sign, and Adam's first steps go by the sign alone.
TF32_TOLERANCE = 0.15
random = np.random.default_rng(0)


def normal(*shape: int, deviation: float = 1) -> Array:
    return random.normal(0, deviation, shape).astype(np.float32)


def layers(sizes: Sequence[int]) -> list[Array]:
    """The weights and biases of a dense net."""
    return [a for n, m in zip(sizes, sizes[1:]) for a in (normal(m, n, deviation=n**-0.5), normal(m, deviation=0.1))]


class Runner(Protocol):
    def run(self, count: int) -> None:
        """Do the work so many times, and wait for it."""

    def results(self) -> list[Array]: ...


@dataclass
class Case:
    """One comparison. The arrays are the parameters and then the batch."""

    arrays: list[Array]
    peers: Mapping[str, Callable[[], Runner]]
    trains: bool = True  # the results are the parameters, of which the moves are compared
    tolerance: float = 5e-3  # Adam divides by each gradient's size, which magnifies the rounding of the smallest


def save(arrays: Sequence[Array], file: Path) -> None:
    from safetensors.numpy import save_file

    save_file({str(i): np.ascontiguousarray(a).reshape(a.shape) for i, a in enumerate(arrays)}, file)


def load(file: Path) -> list[Array]:
    from safetensors.numpy import load_file

    tensors = load_file(file)
    return [tensors[str(i)] for i in range(len(tensors))]


class Server:
    """A job in a process that speaks as bench/internal/serve does. Its results pass through the file."""

    def __init__(self, command: Sequence[str | Path], file: Path) -> None:
        self.file = file
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.compile_seconds = self.reply()

    def reply(self) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"its process ended with status {self.process.wait()}")
        return float(line)

    def ask(self, request: object) -> float:
        print(request, file=self.process.stdin, flush=True)
        return self.reply()

    def run(self, count: int) -> None:
        self.ask(count)

    def results(self) -> list[Array]:
        self.ask(self.file)
        return load(self.file)


class Violin(Server):
    """A job on the given arrays, in a server built on bench/internal/serve."""

    def __init__(self, command: Sequence[str], arrays: Sequence[Array], folder: Path) -> None:
        save(arrays, folder / "tensors")
        super().__init__([*command, folder / "tensors"], folder / "tensors")


def disagreement(start: Sequence[Array], ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    """The largest distance between two moves from the start, as a share of one's length. NaN stays NaN."""
    moves = zip(start, ours, theirs)
    return float(np.max([np.linalg.norm(a.ravel() - b.ravel()) / np.linalg.norm(b.ravel() - w.ravel()) for w, a, b in moves]))


def settle() -> None:
    """Wait until the last runner's threads have stopped spinning, which OpenMP's do for 0.2 s."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def seconds(runner: Runner, count: int) -> float:
    settle()
    runner.run(1)
    began = time.perf_counter()
    runner.run(count)
    return (time.perf_counter() - began) / count


def medians(runners: Sequence[Runner], rounds: int = ROUNDS) -> list[float]:
    """The seconds of one run of each. They take turns, so that a drifting machine treats them alike."""
    counts = [max(1, int(BLOCK_SECONDS / seconds(r, max(1, int(0.02 / seconds(r, 1)))))) for r in runners]
    turns = [[seconds(runner, count) for runner, count in zip(runners, counts)] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns)]


def announce(name: str, side: str, first: float, runner: Runner) -> None:
    """Print a side's rough time, so that a check which is cut short keeps it."""
    print(json.dumps(rounded({"name": name, "side": side, "seconds": seconds(runner, 3), "first_runs_seconds": first})), file=sys.stderr, flush=True)


def compare(name: str, case: Case, ours: Violin, options: argparse.Namespace) -> dict[str, object]:
    """A peer that fails or disagrees is reported, and left out."""
    began = time.perf_counter()
    ours.run(3)
    compiling = {"violin": time.perf_counter() - began + ours.compile_seconds}
    runners: dict[str, Runner] = {"violin": ours}
    reached, worst, failures = ours.results(), 0.0, {}
    start = case.arrays if case.trains else [np.zeros_like(result) for result in reached]
    if options.profile:
        announce(name, "violin", compiling["violin"], ours)
        ours.ask("profile")
    for peer, make in case.peers.items():
        if options.peers and peer not in options.peers.split(","):
            continue
        try:
            began = time.perf_counter()
            runner = make()
            runner.run(3)
            compiling[peer] = time.perf_counter() - began
            if not (difference := disagreement(start, reached, runner.results())) < case.tolerance:
                raise ValueError(f"after three runs, its results differ by {difference:.1e}")
            if options.profile:
                announce(name, peer, compiling[peer], runner)
        except Exception as error:  # each framework has its own kinds
            traceback.print_exc()
            failures[peer] = str(error)[:200]
            continue
        runners[peer], worst = runner, max(worst, difference)
    report: dict[str, object] = {"name": name}
    if len(runners) == 1:
        return {**report, "failed": failures or "no peer ran"}
    if not options.check:
        times = dict(zip(runners, medians(list(runners.values()), options.rounds)))
        fastest = min((peer for peer in times if peer != "violin"), key=lambda peer: times[peer])
        report |= {"lead": times[fastest] / times["violin"], "fastest_peer": fastest, "seconds": times, "compile_seconds": compiling}
    return {**report, "differ_by": worst, **({"failed": failures} if failures else {})}


def rounded(value: object) -> object:
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    return float(f"{value:.3g}") if isinstance(value, float) else value


def main(makers: Mapping[str, Callable[[list[int], int], Case]], defaults: Sequence[str], prepare: Callable[[str], None]) -> None:
    """Print a JSON object for each case. prepare is told the device before any is made."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("server")
    parser.add_argument("cases", nargs="*", metavar="NAME[:SIZES:BATCH]", help=f"default: {' '.join(defaults)}")
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    parser.add_argument("--peers", help="time only these, with commas between")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--check", action="store_true", help="only check that all sides agree")
    parser.add_argument("--profile", action="store_true", help="print the time of each of violin's steps, and each side's as it is ready")
    options, failed = parser.parse_intermixed_args(), False
    prepare(options.device)
    if options.check and not options.peers:
        options.peers = "jax,torch"
    for spec in options.cases or defaults:
        name, sizes, batch = next((d for d in defaults if d.startswith(spec + ":")), spec).split(":")
        case = makers[name]([int(size) for size in sizes.split(",")], int(batch))
        with tempfile.TemporaryDirectory() as folder:
            ours = Violin([options.server, options.device, name, sizes], case.arrays, Path(folder))
            report = compare(name, case, ours, options)
            ours.process.communicate()
        print(json.dumps(rounded({**report, "sizes": sizes, "batch": int(batch)})), flush=True)
        failed = failed or "failed" in report
    if failed:
        sys.exit(1)
