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
_COMMON = ["-O2", "-ffp-contract=fast", "-fopenmp-simd", "-shared", "-fPIC"]
_X86 = ["-mfma", "-mbmi"]
_BUILDS: dict[tuple[str, str], dict[str, list[str]]] = {
    ("linux", "x86_64"): {"avx2": [*_X86, "-mavx2"], "avx512": [*_X86, "-mavx512f", "-mavx512dq", "-mavx512vl"]},
    ("linux", "aarch64"): {"neon": []},
    ("darwin", "arm64"): {"neon": []},
}


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        sources, editable = Path(self.root, _KERNELS), version == "editable"
        for name, flags in _BUILDS.get((sys.platform, platform.machine()), {}).items():
            library = (sources if editable else Path(self._scratch.name)) / f"lib{name}.so"
            arguments = [*_COMMON, *flags, *map(str, sorted(sources.glob("*.c"))), "-lm", "-o", str(library)]
            # On macOS, a second OpenMP beside torch's own would abort the process.
            if not ((sys.platform == "linux" and _compiles([*arguments, "-fopenmp"])) or _compiles(arguments)):
                self.app.display_warning(f"No C compiler could build the {name} kernels, so rlrun will be slower.")
            elif not editable:
                build_data["force_include"][str(library)] = str(_KERNELS / library.name)
                build_data["pure_python"] = False
                build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _compiles(arguments: list[str]) -> bool:
    try:
        return subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *arguments], check=False).returncode == 0
    except OSError:
        return False
