"""Put the violin command in the wheel, and its Go source in the sdist. GOOS and GOARCH choose another platform than this one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The command is linked statically, so one wheel serves any C library and any Python.
PLATFORMS = {
    ("linux", "amd64"): "manylinux2014_x86_64.musllinux_1_1_x86_64",
    ("linux", "arm64"): "manylinux2014_aarch64.musllinux_1_1_aarch64",
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
    ("windows", "amd64"): "win_amd64",
    ("windows", "arm64"): "win_arm64",
}

# What the command is built from, and the folder of the sdist that holds it.
GO_SOURCE = ["go.mod", "go.sum", "bench/measure", "cmd", "cuda", "engine", "internal", "nets", "rl", "violin"]
GO_FOLDER = "go"


class BuildCommand(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        module = root / GO_FOLDER if (root / GO_FOLDER).is_dir() else root.parent
        self.scratch = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            for path in (path for name in GO_SOURCE for path in (module / name, *(module / name).rglob("*"))):
                inner = path.relative_to(module)
                if path.is_file() and "testdata" not in inner.parts and not path.name.endswith("_test.go"):
                    build_data["force_include"][str(path)] = f"{GO_FOLDER}/{inner.as_posix()}"
            return
        if shutil.which("go") is None:
            raise RuntimeError("building violin needs Go on the PATH; a wheel installs without it")
        system, processor = subprocess.check_output(["go", "env", "GOOS", "GOARCH"], cwd=module, text=True).split()
        # An editable install runs the package where it lies.
        folder = root / "src/violin/bin" if version == "editable" else Path(self.scratch.name)
        binary = folder / ("violin.exe" if system == "windows" else "violin")
        subprocess.check_call(["go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/violin"], cwd=module, env=os.environ | {"CGO_ENABLED": "0"})
        if version != "editable":
            build_data["force_include"][str(binary)] = f"violin/bin/{binary.name}"
        build_data.update(pure_python=False, tag=f"py3-none-{PLATFORMS[system, processor]}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
