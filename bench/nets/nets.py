"""Time whole architectures beside JAX and PyTorch: a training step with Adam, or with -hvp the parameters' Hessian times a vector.

  resnet[-hvp]:BLOCKS:IMAGES                      examples/resnet; 3 blocks to a stage make ResNet-20
  mobilenet[-hvp]:SIDE,PERCENT:IMAGES             MobileNetV2, at so many percent of its widths
  unet[-hvp]:SIDE,FILTERS,POOLINGS:IMAGES
  gpt[-hvp]:LAYERS,WIDTH,HEADS,CONTEXT:TEXTS      examples/gpt, without dropout; gpt-long is the same with other defaults
  lstm[-hvp]:LAYERS,WIDTH,STEPS:TEXTS

A name alone takes its default sizes. What the peers compile is kept in the user's cache.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cache
import harness
import numpy as np
from harness import Array, Server
from peer import is_statistic

TURN_SECONDS = 0.3
# A peer that takes so many times as long as the fastest in two turns is timed no more.
HOPELESS = 1.5
# Among millions of ReLUs, rounding decides a few differently, and Adam moves a weight whose gradient is only noise as far as any.
# Moving the MobileNet's weights by one unit in the last place changes its HVP by 1e-2.
TOLERANCE, SMOOTH_TOLERANCE = 5e-2, 2e-3  # the second is that of --check, for the nets that have no kinks
CACHES = {
    "JAX_COMPILATION_CACHE_DIR": str(cache.HOME / "compiled" / "jax"),
    "TORCHINDUCTOR_CACHE_DIR": str(cache.HOME / "compiled" / "torch"),
}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2",
}


def disagreement(start: Sequence[Array], ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    """The distance between two moves from the start, as a share of one's length, in the 1-norm over all arrays.

    Arrays are not compared singly, since some have a gradient of zero, such as a bias before a norm.
    """
    return float(sum(np.abs(a - b).sum() for a, b in zip(ours, theirs, strict=True)) / sum(np.abs(b - w).sum() for w, b in zip(start, theirs)))


class Comparison:
    """The sides of one case, each in its own process. A peer that fails or disagrees is noted, and left out."""

    def __init__(self, spec: str, folder: Path, options: argparse.Namespace) -> None:
        self.name, self.sizes, _ = spec.split(":")
        self.file, self.options, self.hvp = folder / "start", options, self.name.endswith("-hvp")
        self.sides: dict[str, Server] = {}
        self.turns: dict[str, list[float]] = {}
        self.first_seconds: dict[str, float] = {}
        self.differences: dict[str, float] = {}
        self.failures: dict[str, str] = {}

        names = subprocess.run([options.server, "start", spec, self.file], stdout=subprocess.PIPE, text=True, check=True).stdout
        self.file.with_suffix(".names").write_text(names)
        self.reached = self.open("violin", [options.server, "cpu+avx2" if options.avx2 else options.device])
        self.start = [np.zeros_like(a) for a in self.reached]
        if not self.hvp:
            trained = [i for i, name in enumerate(names.splitlines()[: len(self.reached)]) if not is_statistic(name)]
            self.start, self.reached = ([arrays[i] for i in trained] for arrays in (harness.load(self.file), self.reached))

    def open(self, side: str, command: Sequence[str | Path]) -> list[Array]:
        """Start a side, and return its first results. Deep nets would drift apart in more steps; the small ones of a check take three."""
        server = self.sides[side] = Server([*command, self.name, self.sizes, self.file], self.file.with_name(side))
        self.first_seconds[side] = server.compile_seconds + server.ask(3 if self.options.check else 1)
        results = server.results()
        if self.options.profile:
            harness.announce(self.name, side, self.first_seconds[side], server)
            if side == "violin":
                server.ask("profile")
        return results

    @contextlib.contextmanager
    def guarding(self, side: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            if side == "violin":
                raise
            self.failures[side] = str(error)
            self.turns.pop(side, None)
            self.close(side)

    def tolerance(self) -> float:
        if "tf32" in self.options.device:
            return harness.TF32_TOLERANCE
        return SMOOTH_TOLERANCE if self.options.check and self.name.startswith(("gpt", "lstm")) else TOLERANCE

    def add(self, peer: str, python: str, way: str) -> None:
        if self.options.peers and peer not in self.options.peers.split(","):
            return
        with self.guarding(peer):
            difference = disagreement(self.start, self.reached, self.open(peer, [python, Path(__file__).with_name("peer.py"), way, self.options.device]))
            if not difference < self.tolerance():
                raise ValueError(f"its results differ from violin's by {difference:.1e}")
            self.differences[peer] = difference

    def close(self, side: str) -> None:
        if server := self.sides.pop(side, None):
            server.process.kill()
            server.process.communicate()

    def take_turns(self) -> None:
        for side in list(self.sides):
            with self.guarding(side):
                turns = self.turns.setdefault(side, [])
                count = max(1, round(TURN_SECONDS / turns[-1])) if turns else 1
                self.sides[side].ask(1)  # a side that has waited may have lost its pages
                turns.append(self.sides[side].ask(count) / count)

    def best(self, side: str) -> float:
        return min(self.turns.get(side, [np.inf]))

    def run(self) -> None:
        options = self.options
        self.add("jax", sys.executable, "jax")
        self.add("torch-mkl", sys.executable, "torch")
        if options.openblas:
            self.add("torch-openblas", options.openblas, "torch")
        if options.check:
            return
        # torch.compile leaves PyTorch's fused LSTM as it is.
        if not self.name.startswith("lstm") and (options.compile == "all" or options.compile == "steps" and not self.hvp):
            self.take_turns()
            self.take_turns()
            openblas = self.best("torch-openblas") < 0.95 * self.best("torch-mkl")  # a tie must not fill the cache twice
            self.add("torch-compiled", options.openblas if openblas else sys.executable, "torch-compiled")
            self.turns.clear()
        for turn in range(options.rounds):
            self.take_turns()
            peers = [side for side in self.sides if side != "violin"]
            for peer in peers:
                if turn and self.best(peer) > HOPELESS * min(map(self.best, peers)):
                    self.close(peer)

    def report(self) -> dict[str, object]:
        report: dict[str, object] = {}
        times = {side: statistics.median(turns) for side, turns in self.turns.items()}
        if peers := [side for side in times if side != "violin"]:
            fastest = min(peers, key=times.__getitem__)
            report = {"lead": times[fastest] / times["violin"], "fastest_peer": fastest, "seconds": times, "compile_seconds": self.first_seconds}
        return {**report, "differ_by": self.differences, **({"failed": self.failures} if self.failures else {})}


def compare(spec: str, options: argparse.Namespace) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(spec, Path(folder), options)
        try:
            comparison.run()
        finally:
            for side in list(comparison.sides):
                comparison.close(side)
        return comparison.report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server")
    parser.add_argument("cases", nargs="*", metavar="NAME[:SIZES:BATCH]")
    parser.add_argument("--openblas", metavar="PYTHON", help="one that has PyTorch's OpenBLAS build")
    parser.add_argument("--peers", help="time only these of jax,torch-mkl,torch-openblas,torch-compiled")
    parser.add_argument("--compile", choices=["none", "steps", "all"], default="steps", help="where to try torch.compile; it takes minutes for an HVP")
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2")
    parser.add_argument("--device", default="cpu", choices=harness.DEVICES)
    parser.add_argument("--profile", action="store_true", help="print the time of each of violin's steps, and each side's as it is ready")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--check", action="store_true", help="only check that all sides agree")
    options = parser.parse_intermixed_args()
    os.environ.update({**CACHES, **os.environ, "JAX_PLATFORMS": options.device.split("+")[0], "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **(AVX2 if options.avx2 else {})})
    defaults = subprocess.run([options.server, "cases"], stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    failed = False
    for given in options.cases or defaults:
        spec = next((d for d in defaults if d.startswith(given + ":")), given)
        if spec.count(":") != 2:
            parser.error(f"{given} is no case; the defaults are {' '.join(defaults)}")
        name, sizes, batch = spec.split(":")
        try:
            report = compare(spec, options)
        except (OSError, subprocess.CalledProcessError) as error:
            report = {"failed": {"violin": str(error)}}
        failed = failed or "failed" in report or not report["differ_by"]
        print(json.dumps(harness.rounded({"name": name, "lead": None, **report, "sizes": sizes, "batch": int(batch)})), flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
