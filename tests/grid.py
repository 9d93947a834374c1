"""The algorithm x buffer x reward grid, read from the registry and the YAML files so that new parts join it."""

import itertools
import os
from collections import Counter
from functools import cache

from parts import WALK, compose, composer, walk_demonstrations

from rl_runner.config.registry import PARTS

RESIZED = {"tqc_large", "td7_small", "der", "sac_cleanrl", "sac_paper"}  # at the grid's sizes, their parents
APART = {"drq_v2", "rollout"}  # one needs images, and the other is for ON_POLICY alone
OPTIONS = [
    sorted({*composer().library.options(part), *PARTS[part]} - RESIZED - APART) for part in ("algo", "buffer", "reward")
]
PPO = ["algo.warmup_steps=0", "algo.rollout_steps=24", "buffer.capacity=24", "algo.epochs=3"]
ON_POLICY = ("ppo", "pqn", "ppo_adaptive")
ONE_STEP = (*ON_POLICY, "munchausen_dqn", "bc")
OFFLINE = ("bc", "td3_bc", "iql")
WITH_DATA = ("dqfd", "dac", "rlpd", *OFFLINE)
OWN_NETWORKS = ("crossq", "flashsac", "simba_v2", "xqc")
CELLS = [*itertools.product(*OPTIONS), *itertools.product(ON_POLICY, ["rollout"], OPTIONS[2])]


def refusal(algo, buffer, reward):
    if algo == "rlpd" and (buffer == "prioritized" or reward == "adversarial"):
        return "buffer.demo_share|buffer=her relabels"
    if algo in OFFLINE and reward != "env":
        return "offline there are none|buffer=her relabels|reads no reward|keeps the demonstrations"
    if algo in ON_POLICY:
        return None if buffer == "rollout" else "learns only from its latest steps"
    if algo in ("flashsac", "simba_v2", "xqc") and reward != "env":
        return "environment's own returns|buffer=her relabels"
    if reward != "adversarial":
        return None
    return "buffer=her relabels" if buffer == "her" else "algo=dqfd keeps" if algo == "dqfd" else None


def covering_cells():
    """Cells that train, and hold between them every algorithm, and every buffer with every reward.

    With RLRUN_ALL_PAIRS=1 they hold every pair of parts that can go together, which takes three times as long.
    """

    def pairs(cell):
        return set(itertools.combinations(enumerate(cell), 2))

    valid, chosen = [cell for cell in CELLS if not refusal(*cell)], []
    if not os.environ.get("RLRUN_ALL_PAIRS"):
        for algo in [*(name for name in OPTIONS[0] if name not in ON_POLICY), "ppo", "ppo", *ON_POLICY]:
            uses = Counter(cell[1:] for cell in chosen)
            chosen.append(min((cell for cell in valid if cell[0] == algo), key=lambda cell: uses[cell[1:]]))
        assert {cell[1:] for cell in chosen} == {cell[1:] for cell in valid}
        return chosen
    missing = set().union(*map(pairs, valid))
    while missing:
        chosen.append(max(valid, key=lambda cell: len(pairs(cell) & missing)))
        missing -= pairs(chosen[-1])
    return chosen


@cache
def _defaults(algo):
    return compose(f"algo={algo}", "demos.path=x" if algo not in ON_POLICY else "seed=0", "tuned=none")["algo"]


def small(algo):
    """Whether it takes discrete actions, and settings to go after TINY."""
    declared = _defaults(algo)
    sizes = {
        "pretrain_updates": 10,
        "embedding": 8,
        "actor_starts": 3,
        "target_every": 4,
        "renorm_warmup": 30,
        "features": 4,
    }
    if algo in ("redq", "droq", "rlpd"):
        sizes |= {"updates_per_step": 2, "critics": 3}
    # A mock of a GPU's graphs follows no change of rate.
    sizes |= {"pqn": {"rectify": "false", "lr_horizon": "null"}, "xqc": {"lr_end_share": 1}}.get(algo, {})
    sizes |= {"actor_every": 2} if algo == "xqc" else {}  # which leaves three ways through an update
    sizes |= {"updates_per_step": 1, "lr_end_share": 1, "assessment": "{episodes:1}"} if algo == "quick" else {}
    if algo in OWN_NETWORKS:
        sizes["actor_hidden"] = "[8]"
    overrides = [f"algo={algo}", *(f"algo.{key}={value}" for key, value in sizes.items() if key in declared)]
    overrides += PPO * (algo in ON_POLICY) + ["env.count=1"] * (algo in (*ON_POLICY, "quick"))
    return declared["actions"] == "discrete", overrides


def overrides_for(folder, algo, buffer, reward):
    discrete, overrides = small(algo)
    overrides = [*WALK, *overrides, f"buffer={buffer}", f"reward={reward}", f"env.kwargs.discrete={discrete}"]
    if algo in ON_POLICY and reward == "adversarial":
        overrides.append("reward.absorbing=false")
    if reward != "env":
        overrides.append("reward.hidden=[8]")
    if reward == "adversarial" and algo in ("td7", "quick"):
        overrides.append("algo.assessment.enabled=false")
    if reward == "adversarial" or algo in WITH_DATA:
        overrides.append(f"demos.path={walk_demonstrations(folder, discrete)}")
        overrides += ["env.check_goals=false"] * (buffer == "her")  # the walk's cost is in info, which they lack
    return overrides


def varied(folder, cell, index):
    """Every other cell has the options whose values change between replays."""
    overrides = overrides_for(folder, *cell)
    if index % 2:
        overrides += ["buffer.refresh_every=7", "buffer.beta_steps=60"]
        overrides += ["buffer.n_step=3", "buffer.capacity=50"] * (cell[0] not in ONE_STEP)
        overrides += ["env.normalize_obs=true", "algo.max_grad_norm=1"]
        if cell[0] not in OWN_NETWORKS:
            overrides += ["algo.noisy=true", "algo.optimizer=rmsprop"] if cell[0] == "dqn" else ["algo.layer_norm=true"]
    return overrides
