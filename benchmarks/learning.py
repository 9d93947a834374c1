"""Reruns a folder of results/, and copies its small files there.

    python benchmarks/learning.py TABLE --demos FOLDER [--out outputs] [--collect]

FOLDER holds the public data files that docs/results.md names. Repeat the command to resume.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rl_runner.runs.folder import find_runs

RESULTS = Path(__file__).resolve().parents[1] / "results"
_KEPT_OF_LOG = {"exploration": "episode_length", "pixels": "episode_return"}  # what results_page.py reads
_SEEDS = "seed=0,1,2"
_FIVE_TO_A_SCORE = "total_steps=600_000 eval.every=10_000 seed=0,1,2,3,4"
_SPARSE_CAR = "algo=dqn env=MountainCar-v0 env.train_wrappers=[SparseReward] total_steps=40_000"
_DAC_CHEETAH = "algo=dac env=HalfCheetah-v4 demos.path={demos}/HalfCheetah-v4.hdf5 total_steps=100_000"
_CHEETAH = "env=HalfCheetah-v4"
_MEDIUM = "env=Hopper-v4 demos.path={demos}/hopper-medium-v2-10k.hdf5"
_SMALL_RLPD = "algo=rlpd algo.critics=2 algo.updates_per_step=4 algo.hidden=[128,128] algo.warmup_steps=1000"
_SMALL_RLPD += " total_steps=10_000 eval.every=2500"
_TD3_HOPPER = "algo=td3 env=Hopper-v4 tuned=none total_steps=200_000"
_TD3_PAPER = "algo.hidden=[400,300] algo.batch_size=100 algo.lr=1e-3 algo.warmup_steps=1000"
_DAC_DASH = "algo=dac env=Dash-v0 demos.path={out}/dash.npz total_steps=20_000"
_HIDE = "env.wrappers=[{{class:Hide,entries:[%s]}}]"
_WITHOUT_THE_STATE = [
    ("ppo", f"env=CartPole-v1 {_HIDE % '1,3'}"),
    ("ppo", "env=popgym-RepeatPreviousEasy-v0"),
    ("dqn", f"env=CartPole-v1 {_HIDE % '1,3'}"),
    ("td3", f"env=Pendulum-v1 {_HIDE % '0,1'}"),
    ("ppo", f"env=Pendulum-v1 {_HIDE % '2'}"),
]

# Each line is the arguments of one rlrun command.
TABLES = {
    "control": [
        f"-m algo=td3,sac,ddpg,td7 env=Pendulum-v1 {_SEEDS}",
        f"-m algo=dqn env=CartPole-v1 {_SEEDS}",
    ],
    "goals": [
        f"-m algo=dqn buffer=her,uniform env=BitFlip-v0 env.kwargs.n_bits=15 {_SEEDS}",
        f"-m algo=dqn buffer=her env=BitFlip-v0 env.kwargs.n_bits=50 total_steps=3e5 eval.every=25_000 {_SEEDS}",
        f"-m algo=sac buffer=her,uniform env=FetchReach-v4 {_SEEDS}",
    ],
    "exploration": [
        f"-m algo=dqn reward=rnd,env env=MountainCar-v0 {_SEEDS}",
        f"-m {_SPARSE_CAR} reward=rnd reward.scale=0.1 name=sparse-rnd {_SEEDS}",
        f"-m {_SPARSE_CAR} reward=env name=sparse {_SEEDS}",
    ],
    "imitation": [
        f"-m algo=dqfd env=CartPole-v1 demos.path={{demos}}/sb2_cartpole.npz demos.episodes=5 name=dqfd {_SEEDS}",
        f"-m algo=dqn env=CartPole-v1 total_steps=10_000 eval.every=2500 name=dqn {_SEEDS}",
        f"-m algo=dac env=Pendulum-v1 demos.path={{demos}}/imitation_pendulum.npz name=dac {_SEEDS}",
        "algo=td3 env=Dash-v0 total_steps=6000 name=expert",
        "record {out}/Dash-v0/expert --episodes 10 --out {out}/dash.npz",
        f"-m {_DAC_DASH} name=dac {_SEEDS}",
        f"-m {_DAC_DASH} reward.absorbing=false reward.form=positive name=dac-no-absorbing {_SEEDS}",
    ],
    "mujoco": [
        "-m algo=td3 env=Hopper-v4 tuned=none seed=0,1",
        f"-m algo=td3,sac tuned=none env=HalfCheetah-v4 total_steps=200_000 {_SEEDS}",
        f"-m algo=sac algo.lr=1e-3 env=HalfCheetah-v4 total_steps=100_000 {_SEEDS}",
        f"-m algo=sac_cleanrl env=HalfCheetah-v4 total_steps=200_000 {_SEEDS}",
        "-m algo=td7_small env=Humanoid-v4 total_steps=200_000 seed=0,1",
        f"-m algo=ddpg env=HalfCheetah-v4 total_steps=100_000 {_SEEDS}",
        "-m algo=td7 env=HalfCheetah-v4 total_steps=100_000 seed=0,1",
        f"-m {_DAC_CHEETAH} name=dac {_SEEDS}",
        "-m algo=dac env=Hopper-v4 demos.path={demos}/Hopper-v4.hdf5 total_steps=200_000 name=dac seed=0,1",
    ],
    "sac-rates": ["-m algo=sac,sac_cleanrl tuned=none env=Hopper-v4 total_steps=200_000 seed=0,1"],
    "td3-start": [
        f"-m {_TD3_HOPPER} name=td3 seed=0,2",  # seed 1 is in "mujoco", and a longer run begins like a shorter one
        f"-m {_TD3_HOPPER} {_TD3_PAPER} name=td3-paper-settings {_SEEDS}",
        f"{_TD3_HOPPER} algo.warmup_steps=1000 name=td3-warm-up",
        "algo=td3 env=Hopper-v4 algo.lr=1e-3 name=td3-rate",
        f"{_TD3_HOPPER} algo.lr=1e-3 name=td3-rate seed=1",
    ],
    "baselines": [
        f"-m algo=tqc {_CHEETAH} total_steps=100_000 {_SEEDS}",
        f"algo=td7_small {_CHEETAH} total_steps=50_000 device.precision=bfloat16",
        f"-m algo=crossq algo.critic_hidden=[512,512] {_CHEETAH} total_steps=50_000 seed=0,1",
        f"-m algo=droq algo.lr=1e-3 {_CHEETAH} total_steps=30_000 seed=0,1",
        f"algo=flashsac {_CHEETAH} total_steps=30_000",
        f"algo=xqc {_CHEETAH} total_steps=50_000",
        f"algo=xqc algo.hidden=[128,128,128,128] algo.actor_hidden=[128,128,128,128] {_CHEETAH} total_steps=50_000",
    ],
    "offline": [
        f"-m algo=bc,td3_bc,iql {_MEDIUM} total_steps=20_000 {_SEEDS}",
        f"-m {_SMALL_RLPD} {_MEDIUM} name=rlpd seed=0,1",
        f"-m {_SMALL_RLPD} env=Hopper-v4 buffer.demo_share=null name=rlpd-without-data seed=0,1",
    ],
    "cartpole": [
        "-m algo=c51,qr_dqn,munchausen_dqn,rainbow,der,discrete_sac,ppo env=CartPole-v1",
    ],
    "ppo": [f"-m algo=ppo env=Hopper-v4,HalfCheetah-v4 {_SEEDS}"],
    "pqn": [f"-m algo=pqn env=CartPole-v1,Acrobot-v1 {_SEEDS}"],
    "pqn-minatar": [f"-m algo=pqn env=MinAtar/Breakout-v0 {_SEEDS}"],
    "robots": ["algo=ppo_adaptive env=envpool/CheetahRun-v1 env.count=256 total_steps=10_000_000"],
    "ppo-lanes": [f"-m algo=ppo env=CartPole-v1 env.count=64 {_SEEDS}"],
    "ppo-1024": [f"-m algo=ppo env=envpool/CartpoleBalance-v1,envpool/HalfCheetah-v4 env.count=1024 {_SEEDS}"],
    "ppo-counts": [
        f"-m algo=ppo env=envpool/LunarLander-v2 env.count=256 {_SEEDS}",
        f"-m algo=ppo env=envpool/HalfCheetah-v4 env.count=4096 {_SEEDS}",
    ],
    "memory": [
        f"-m algo={algo} {task} {variant} name={algo}-{name} {_SEEDS}"
        for algo, task in _WITHOUT_THE_STATE
        for name, variant in (("gru", "network=gru"), ("plain", ""), ("stack", "env.frame_stack=4"))
    ],
    "pixels": [
        "-m algo=dqn env=MinAtar/Breakout-v0,MinAtar/SpaceInvaders-v0 total_steps=500_000 seed=0,1",
        "algo=rainbow env=MinAtar/SpaceInvaders-v0 total_steps=1_000_000",
        "-m algo=der env=ALE/RoadRunner-v5 buffer.n_step=20,10",
        "-m algo=der env=ALE/KungFuMaster-v5 buffer.n_step=20,10 seed=0,1",
        "-m algo=sac env=dm_control/cartpole-swingup-v0 total_steps=100_000 seed=0,1",
    ],
    "time-to-score": [
        f"-m algo=quick env=Humanoid-v4 total_steps=860_000 eval.every=20_000 {_SEEDS}",
        f"-m algo=quick env=HalfCheetah-v4 stop.at_return=9583 {_FIVE_TO_A_SCORE}",
        f"-m algo=quick env=Hopper-v4 stop.at_return=3000 {_FIVE_TO_A_SCORE}",
        f"-m algo=td7_small env=HalfCheetah-v4 total_steps=100_000 {_SEEDS}",
        "algo=td7_small env=Hopper-v4 total_steps=120_000",
        "algo=td7_small env=Hopper-v4 total_steps=75_000 seed=1",
        "algo=td7_small env=Hopper-v4 total_steps=120_000 stop.at_return=3000 seed=2",
    ],
}


def commands(table: str, out: Path, demos: Path) -> list[list[str]]:
    lines = [line if line.startswith("record") else line + " out={out}" for line in TABLES[table]]
    return [[word.format(out=out, demos=demos) for word in line.split()] for line in lines]


def collect(out: Path, demos: Path, into: Path) -> None:
    """What a report needs of each finished run, with the folders of this machine left out of its paths."""
    folders = "|".join(re.escape(str(path)) for given in (out, demos) for path in (given.resolve(), given))
    for run in find_runs(out):
        if run.status() != "finished":
            continue
        target = into / run.path.relative_to(out)
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(run.eval_file, target)
        if kept := _KEPT_OF_LOG.get(into.name):
            header, *rows = (run.path / "train.csv").read_text().splitlines(keepends=True)
            (target / "train.csv").write_text(header + "".join(row for row in rows if f",{kept}," in row))
        record = json.dumps(run.read_record() | {"module_folder": None}, indent=2) + "\n"
        for name, text in (("run.json", record), ("config.yaml", run.config_file.read_text())):
            relative = re.sub(rf"(?<=[= ])({folders})(/?)", lambda match: "" if match[2] else "outputs", text)
            (target / name).write_text(relative)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--demos", type=Path, default=Path("demos"))
    parser.add_argument("--out", type=Path, default=Path("outputs"))
    parser.add_argument("--collect", action="store_true", help="run nothing; copy what is there into results/")
    options = parser.parse_args()
    out = options.out / options.table
    if options.collect:
        collect(out, options.demos, RESULTS / options.table)
        return
    for arguments in commands(options.table, out, options.demos):
        print(shlex.join(["rlrun", *arguments]), flush=True)
        if status := subprocess.run([sys.executable, "-m", "rl_runner", *arguments], check=False).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
