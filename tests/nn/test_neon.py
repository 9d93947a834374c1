"""The NEON build under emulation, against this machine's, which the other tests hold to torch.

Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, clang and qemu-user.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rl_runner.speed import native

pytestmark = pytest.mark.second_tier

KERNELS, DRIVER = Path(native.__file__).with_name("kernels"), Path(__file__).with_name("sums.c")


def results(folder, compiler, sources, emulator=()):
    flags = ["-O2", "-ffp-contract=fast", "-I", KERNELS]
    subprocess.run([*compiler.split(), *flags, DRIVER, *sources, "-lm", "-o", folder / "sums"], check=True)
    numbers = np.frombuffer(subprocess.check_output([*emulator, folder / "sums"]), np.float32)
    while len(numbers):
        result, numbers = np.split(numbers[1:], [int(numbers[0])])
        yield result


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"])
def test_neon_gives_the_same_sums(tmp_path, compiler):
    tools = "aarch64-linux-gnu-gcc", "qemu-aarch64", compiler.split()[0]
    if "avx2" not in native.libraries() or not all(map(shutil.which, tools)):
        pytest.skip(f"needs x86-64 Linux with {', '.join(tools)}")
    expected = list(results(tmp_path, "cc -mavx2", [KERNELS / "libavx2.so"]))
    emulated = results(tmp_path, f"{compiler} -static", sorted(KERNELS.glob("*.c")), ["qemu-aarch64"])
    assert sum(result.any() for result in expected) > 400
    for index, (ours, theirs) in enumerate(zip(emulated, expected, strict=True)):
        room = 2e-5 * (0.1 + abs(theirs).max())
        np.testing.assert_allclose(ours, theirs, atol=room, rtol=0, equal_nan=False, err_msg=f"result {index}")
