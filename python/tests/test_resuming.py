import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import violin


def about(x, centre):
    return (x[0] - centre) ** 2


class Model:
    def __init__(self, centre):
        self.data = np.full(2000, centre)

    def cost(self, x):
        return about(x, self.data[1000])

    __call__ = cost


def from_source(centre):
    scope = {}
    exec(f"def helper(x): return (x[0] - {centre}) ** 2\ndef cost(x): return helper(x)", scope)
    return scope["cost"], ()


def from_file(centre):
    np.savetxt("centre.txt", [centre])
    return (lambda x: about(x, np.loadtxt("centre.txt"))), ()


def from_environment(centre):
    os.environ["VIOLIN_TEST_CENTRE"] = str(centre)
    return (lambda x: about(x, float(os.environ["VIOLIN_TEST_CENTRE"]))), ()


@pytest.mark.parametrize("objective", [
    lambda centre: (about, (centre,)),
    lambda centre: (lambda x: about(x, centre), ()),
    lambda centre: (functools.partial(about, centre=centre), ()),
    lambda centre: (Model(centre), ()),
    lambda centre: (Model(centre).cost, ()),
    lambda centre: (lambda x, lock: about(x, centre), (threading.Lock(),)),
    from_source, from_file, from_environment,
])
def test_a_changed_function_is_refused(tmp_path, monkeypatch, objective):
    def run(centre, **settings):
        fun, args = objective(centre)
        return violin.minimize(fun, [0], args, budget=12, out="run", **settings)

    monkeypatch.chdir(tmp_path)
    first = run(0.5)
    with pytest.raises(ValueError, match="another objective"):
        run(-0.5, maxiter=1, callback=pytest.fail)
    assert run(0.5).fun == first.fun


def test_only_a_mended_function_is_checked_in_another_process(tmp_path):
    def calls(extra, budget):
        (tmp_path / "parts.py").write_text(f"def miss(x): return x[0] - 0.5{extra}")
        program = f"""
            import dataclasses, functools, numpy as np, parts, violin
            calls, names = [], {{"a", "b", "c", "d"}}
            @dataclasses.dataclass
            class Scale:
                size: float
                @property
                def twice(self): return 2 * self.size
            @functools.cache
            def scale(): return Scale(len(names)).twice
            def cost(x):
                calls.append(x)
                return scale() * np.abs(parts.miss(x)) ** 1.5
            violin.minimize(cost, [0], budget={budget}, out="run")
            print(len(calls))
        """
        return int(subprocess.check_output([sys.executable, "-B", "-c", textwrap.dedent(program)], cwd=tmp_path))

    assert [calls("", 10), calls("", 12), calls(" + 0", 14)] == [10, 2, 2 + 2]


@pytest.mark.parametrize("choices", [[(1, 2), (3, 4)], ["two words", "or three words"], [lambda: 1, lambda: 2], [Model(1), Model(2)], [np.zeros(2000), np.eye(2000)[1000]]])
def test_reordered_choices_are_refused(tmp_path, choices):
    def best(choices):
        with violin.Optimizer({"shape": violin.Choice(choices)}, out=tmp_path) as optimizer:
            optimizer.tell(optimizer.ask()[0], 1)
            return optimizer.result().best_x["shape"]

    assert best(choices) is choices[0]
    with pytest.raises(ValueError, match="choices"):
        best(choices[::-1])
    assert best(choices) is choices[0]


def test_a_journal_of_the_first_release_is_checked(tmp_path):
    def run(choices):
        return violin.minimize(lambda p: sum(p["shape"]) + p["x"] ** 2, bounds={"shape": violin.Choice(choices), "x": (-1, 1)}, budget=6, out=tmp_path)

    shutil.copy(Path(__file__).with_name("journal-version1.jsonl"), tmp_path / "journal.jsonl")
    with pytest.raises(ValueError, match="another objective"):
        run([(3, 4), (1, 2)])
    result = run([(1, 2), (3, 4)])
    assert (result.best_x, result.best_fun, result.nfev) == ({"shape": (1, 2), "x": 0}, 3, 6)


def test_a_forked_worker_does_not_keep_the_lock(tmp_path):
    program = """
        import os, sys, violin
        optimizer = violin.Optimizer(x0=[0], out=sys.argv[1])
        if os.fork() == 0:
            print(optimizer.open, flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(program), tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as parent:
        assert parent.stdout.readline() == b"False\n"
        parent.send_signal(signal.SIGKILL)
        for _ in range(100):  # the command needs a moment to see its input end
            with contextlib.suppress(ValueError), violin.Optimizer(x0=[0], out=tmp_path):
                return
            time.sleep(0.1)
        pytest.fail("the journal is still locked")
