"""Shows whether a change alters any run's numbers: short runs of every algorithm, buffer and reward, on both paths.

    python benchmarks/fingerprints.py FILE [--quick]

The first call writes FILE. Later calls compare with it, and name each run whose weights, evaluations or log differ.
With --quick it takes each algorithm once, on the fast path. Sums depend on the CPU,
so make both calls on one machine.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path

import rl_runner

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from grid import CELLS, covering_cells, overrides_for, refusal, varied
from parts import fingerprint

_QUICK = "--quick" in sys.argv
_VITALS = re.compile(r"^\d+,(\w*lr|\w*grad_norm|action_std),.*\n", re.MULTILINE)  # they only describe the rest
_WIDE = "env=Hopper-v4 tuned=none device=cpu algo.warmup_steps=100 total_steps=250 eval.episodes=1 log.every=50"


def cases(folder: Path) -> Iterator[tuple[str, list[str]]]:
    for cell in covering_cells() if _QUICK else (cell for cell in CELLS if not refusal(*cell)):
        yield " ".join(cell), overrides_for(folder, *cell)
        yield " ".join([*cell, "varied"]), varied(folder, cell, 1)
    for algo in ("td3", "sac", "ddpg", "td7", "dqn env=CartPole-v1 algo.dueling=true"):
        yield f"{algo} wide", f"{_WIDE} algo.hidden=[128,128] algo.batch_size=64 algo={algo}".split()


def is_learned(name: str, state: list[object]) -> bool:
    """Not the counters and episode traces, whose effect shows in the rest."""
    return state[0] in ("object", "tensor") and name not in ("schedule", "noise", "returns")


def digest(overrides: list[str]) -> str:
    with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
        found = fingerprint(rl_runner.train([*overrides, f"out={out}"]))
    found["log"] = _VITALS.sub("", found["log"])
    for _, state in found["algorithm"][1].values():
        if isinstance(state, dict):
            state.pop("grad_norm", None)
    weights = {name: state for name, state in found["algorithm"][1].items() if is_learned(name, state)}
    numbers = [sorted(weights.items()), *(found[key] for key in ("evaluations", "log", "policies"))]
    return hashlib.sha256(repr(numbers).encode()).hexdigest()


def main() -> int:
    file = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        now = {
            f"{name} fast={fast}": digest([*overrides, f"device.fast={fast}"])
            for name, overrides in cases(Path(folder))
            for fast in (("true",) if _QUICK else ("true", "false"))
        }
    if not file.exists():
        file.write_text(json.dumps(now, indent=1))
        print(f"Wrote {len(now)} fingerprints to {file}")
        return 0
    before = json.loads(file.read_text())
    changed = [name for name in before if now.get(name) != before[name]]
    print(*changed, f"{len(changed)} of {len(before)} fingerprints changed.", sep="\n")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
