"""Compiles the CPU kernels into the wheel. Without them rlrun still runs, on torch's own layers."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_KERNELS = Path("rl_runner/speed/kernels")
_COMMON = ["-O2", "-ffp-contract=fast", "-mfma", "-mbmi", "-shared", "-fPIC"]
_INSTRUCTIONS = {"avx2": ["-mavx2"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl"]}


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if sys.platform != "linux" or platform.machine() != "x86_64":
            return
        sources, editable = Path(self.root, _KERNELS), version == "editable"
        for name, flags in _INSTRUCTIONS.items():
            library = (sources if editable else Path(self._scratch.name)) / f"lib{name}.so"
            arguments = [*_COMMON, *flags, *map(str, sorted(sources.glob("*.c"))), "-lm", "-o", str(library)]
            if not (_compiles([*arguments, "-fopenmp"]) or _compiles(arguments)):
                self.app.display_warning(f"No C compiler could build the {name} kernels, so rlrun will be slower.")
            elif not editable:
                build_data["force_include"][str(library)] = str(_KERNELS / library.name)
                build_data["pure_python"] = False
                build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _compiles(arguments: list[str]) -> bool:
    try:
        return subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *arguments], check=False).returncode == 0
    except OSError:
        return False
