import re
import subprocess
import sys
from pathlib import Path

import pytest
from parts import TINY

from rl_runner.speed import private

WITHOUT = """
import sys, torch, torch._dynamo
del torch.utils._python_dispatch.TorchDispatchMode, torch._fused_adam_, torch._foreach_lerp_
import rl_runner
for options in ("algo=td7", "algo=crossq algo.actor_hidden=[8] algo.batch_size=4"):
    rl_runner.train([*sys.argv[1:], "env=Pendulum-v1", *options.split()])
"""


def test_each_one_that_is_used_is_listed_and_found():
    source = "".join(file.read_text() for file in Path(private.__file__).parent.glob("*.py"))
    used = set(re.findall(r"(?<![\w\"])torch(?:\.\w+)*\._[a-zA-Z][\w.]*", source))
    assert len(used) > 10 and used <= set(private.NAMES)
    assert not private.MISSING


@pytest.mark.second_tier
def test_without_some_training_goes_on_and_says_so(here):
    done = subprocess.run([sys.executable, "-c", WITHOUT, *TINY], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    said = done.stdout + done.stderr
    assert said.count("takes the plain path") == 2 and "torch._fused_adam_" in said
