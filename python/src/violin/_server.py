"""The running command `violin serve`."""

import contextlib
import csv
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

BINARY = Path(__file__).parent / "bin" / ("violin.exe" if os.name == "nt" else "violin")
BAD_INPUT = 2  # the command's exit status
GRACE = 5  # the seconds that it has to close its journal

Table = Iterable[Sequence[object]]

logger = logging.getLogger("violin")


# A forked copy of this process would hold the commands' input open, and so keep them and their locks alive.
_servers: "weakref.WeakSet[Server]" = weakref.WeakSet()
_disowned: list[object] = []  # kept from the collector, which would warn that their commands still run
_starting = threading.RLock()


class SearchError(RuntimeError):
    """The search cannot go on, as after 30 failed evaluations in a row or on a full disk."""


def main() -> None:
    """Be the violin command."""
    if os.name == "nt":  # whose exec returns to the shell at once
        sys.exit(subprocess.call([BINARY, *sys.argv[1:]]))
    os.execv(BINARY, ["violin", *sys.argv[1:]])


class Server:
    """One search. A flag whose value is a list is repeated, and `tables` holds the rows of the file that each of those flags names."""

    def __init__(self, flags: Mapping[str, object], tables: Mapping[str, Table]) -> None:
        with _starting, contextlib.ExitStack() as cleanup:
            self._folder = Path(tempfile.mkdtemp(prefix="violin-"))
            cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            for flag, rows in tables.items():
                with open(self._folder / flag, "w", encoding="utf-8", newline="") as file:
                    csv.writer(file).writerows(rows)
            flags = {**flags, **{flag: self._folder / flag for flag in tables}}
            arguments = [f"--{flag}={value}" for flag, given in flags.items() for value in (given if isinstance(given, list) else [given]) if value is not None]
            with open(self._folder / "notices", "wb") as notices:
                # In a session of its own it is spared Ctrl-C, which is for the caller to handle.
                self._process = subprocess.Popen([BINARY, "serve", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=notices, start_new_session=True)
            cleanup.callback(_stop, self._process)
            self._notices: TextIO = cleanup.enter_context(open(self._folder / "notices", encoding="utf-8", errors="replace"))
            self._close = weakref.finalize(self, cleanup.pop_all().close)
            _servers.add(self)

    def disown(self) -> None:
        """Leave the command to the process of which this one is a fork."""
        if detached := self._close.detach():
            _disowned.append(detached)
            with open(os.devnull, "r+b") as nothing:  # closing the pipes would wait for any thread that was reading
                for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                    os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)

    @property
    def open(self) -> bool:
        return self._close.alive

    def close(self) -> None:
        self._close()

    def request(self, op: str, **fields: object) -> dict[str, Any]:
        if not self.open:
            raise SearchError("the optimizer is closed")
        try:
            reply = self._exchange(json.dumps({"op": op, **fields}, allow_nan=False))
        except BaseException:  # later replies would be out of step
            self.close()
            raise
        if "error" in reply:
            raise (ValueError if reply.get("conflict") else SearchError)(reply["error"])
        return reply

    def _exchange(self, request: str) -> dict[str, Any]:
        process = self._process
        assert process.stdin and process.stdout
        with contextlib.suppress(OSError):  # it has ended, and says why below
            process.stdin.write(request.encode() + b"\n")
            process.stdin.flush()
        line = process.stdout.readline()
        notices = [notice.strip().removeprefix("violin: ") for notice in self._notices.readlines()]
        if not line.endswith(b"\n"):
            cause = "\n".join(notices).replace(f"{self._folder}{os.sep}", "")
            raise ValueError(cause) if process.wait() == BAD_INPUT else SearchError(f"violin ended with status {process.returncode}. {cause}")
        for notice in notices:
            logger.warning("%s", notice)
        reply: dict[str, Any] = json.loads(line)
        return reply


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.communicate(timeout=GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()


def _after_fork() -> None:
    _starting.release()
    for server in _servers:
        server.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_after_fork)
