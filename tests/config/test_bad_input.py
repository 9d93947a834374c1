import sys

import pytest
import torch
from support import rlrun

import rl_runner

CASES = [
    ("algo.lrr=1", "Unknown key algo.lrr.*Did you mean algo.lr"),
    ("+gamma=0.9", "Did you mean algo.gamma"),
    ("algo=tdd3", "Unknown algo 'tdd3'. Did you mean td3"),
    ("algo=", "algo needs a value"),
    ("env=Hoper-v4", "Did you mean Hopper-v4"),
    ("env=Hopper-v2", "no longer loads. Use Hopper-v4 or Hopper-v5"),
    ("env=Pusher-v4", "Use Pusher-v5"),
    ("env=CartPole-v9", "CartPole-v1"),
    ("env=nowhere:Task-v0", "no module 'nowhere'"),
    ("env=toys:Wlak", "neither registers nor defines 'Wlak'. Did you mean Walk"),
    ("env=CartPole-v1", "td3 needs continuous actions.*Use algo=dqn"),
    ("algo=dqn env=Pendulum-v1", "dqn needs discrete actions"),
    ("env=toys:Spaces env.kwargs.kind=text", "Text observations are not supported"),
    ("env=toys:Spaces env.kwargs.kind=unbounded", "actions are unbounded"),
    ("env=toys:Spaces env.kwargs.kind=multi", "needs continuous actions"),
    ("env=Pendulum-v1 env.kwargs.gravity=1", "gravity.*Check env.kwargs"),
    ("env.wrappers=[ClipActoin]", "Did you mean ClipAction"),
    ("env.train_wrappers=[TimeAwareObservation]", "Move that wrapper to env.wrappers"),
    ("env.normalize_obs=bounds", "needs bounded observations"),
    ("env=Pendulum-v1 buffer=her", "lacks a Dict observation with achieved_goal.* and a compute_reward"),
    ("algo.lr=0", "algo.lr must be a number above 0"),
    ("algo.gamma=nan", "algo.gamma must be"),
    ("total_steps=1.5", "total_steps must be a whole number"),
    ("seed=-1", "seed must be"),
    ("seed=true", "seed must be"),
    ("algo.tau={}", r"algo.tau must be .* but is \{\}"),
    ("env.wrappers={}", "env.wrappers must be a list"),
    ("init.paired=yes", "init.paired must be true or false"),
    ("algo.hidden=64", r"such as \[256,256\]"),
    ("algo.optimizer=sgd", "one of adam, adamw, rmsprop"),
    ("algo.class=td33", "Unknown algo.class 'td33'"),
    ("algo.class=json:Mine", "module 'json' from '.*__init__.py'> has no 'Mine'"),
    ("algo.class=toys:Walk", "must be a subclass of rl_runner.Algorithm"),
    ("name=../x", "name must be a folder name"),
    ("buffer.capacity=1e12 total_steps=1e13", "buffer.capacity=1000000000000 would need at least 112.0 TB"),
    ("algo.hidden=[1e6,1e6]", r"networks would need at least 72.0 TB.*algo.hidden=\[1000000,1000000\]"),
    ("algo.critics=1e9", "algo.critics must be a whole number from 1 to 1000"),
    ("algo=td7 algo.embedding=1e11", "networks would need.*algo.embedding"),
    ("network=residual network.expansion=1e9", "networks would need.*network.expansion"),
    ("reward=rnd reward.hidden=[1e12]", "networks would need.*reward.hidden"),
    ("algo.learning_rate=1", "rlrun has algo.lr"),
    ("+buffer_size=9", "rlrun has buffer.capacity"),
    ("algo.policy_kwargs.net_arch=[8]", "rlrun has algo.hidden"),
    ("+algo._target_=a.B", "rlrun has algo.class, written my_module:MyClass"),
    ("+env._target_=a.B", "rlrun has env.id"),
    ("eval.on=both", "one of copy, process, training_env"),
    ("demos.rescale_actions=true", "no effect without demos.path"),
    ("algo=dac", "rlrun record"),
    ("algo=dqfd env=CartPole-v1", "rlrun record"),
    ("algo=dac demos.path=missing.npz", "missing.npz"),
    ("algo=quick algo.reward_scale=0.1", "would change nothing.*algo.value_unit"),
    ("algo=td7 reward=adversarial demos.path=x", "algo.assessment.enabled=false"),
    ("env.kwargs.sizes=[1,2] env.kwargs.sizes.0=5", "would replace all of env.kwargs.sizes"),
    ("eval.envs=[Hopper-v5] eval.envs.short.max_episode_steps=9", "would replace all of eval.envs"),
    ("+experiment=a +experiment=b", r"\+experiment=\[a,b\]"),
    ("seed=0,1", "Add -m"),
    ("seed", "Expected key=value"),
    ("algo.hidden=[1,", "Cannot read"),
    ("--dryrun", "unrecognized arguments"),
    ("--config-dir missing", "not a folder"),
    ("+experiment=none", "Unknown experiment 'none'"),
    ("out=/dev/null/x", "Cannot write to out"),
    ("out=/proc/x", "Cannot write to"),
    ("-m seed=0,1 algo.gamma=0.9,1.9", "algo.gamma must be"),
    ("-m seed=0,0", "Two jobs would write to"),
    ("-m algo.lr=1e-3,1e-4 name=x", "algo.lr: 0.001 there, 0.0001 here"),
]
if not torch.cuda.is_available():
    CASES.append(("device=cuda", "sees 0 CUDA GPUs. Use device=cpu"))


@pytest.mark.parametrize(("arguments", "message"), CASES)
def test_bad_input_is_named_before_anything_is_written(here, arguments, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train(["eval.episodes=1", "total_steps=1", *arguments.split()])
    assert not list(here.iterdir())


@pytest.mark.parametrize(
    ("argument", "extra"), [("env=FetchNothing-v4", "robotics"), ("log.tensorboard=true", "tensorboard")]
)
def test_a_missing_extra_gives_the_install_command(here, monkeypatch, argument, extra):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    with pytest.raises(rl_runner.BadInput, match=rf'pip install "\.\[{extra}\]"'):
        rl_runner.train([argument])


def test_a_network_too_large_is_refused_without_waiting_for_torch(here):
    printed = rlrun(
        "env=Pendulum-v1", "algo.hidden=[1e6,1e6]", cwd=here, status=2, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = {line.split("|")[-1].strip() for line in printed.splitlines()}
    assert "networks would need" in printed and "gymnasium" in imported and "torch" not in imported


def test_an_algorithm_file_in_hydras_style_is_pointed_to_our_key(here):
    (here / "conf/algo").mkdir(parents=True)
    (here / "conf/algo/mine.yaml").write_text("_target_: mine.Agent\n")
    with pytest.raises(rl_runner.BadInput, match=r"In place of algo._target_, rlrun has algo.class"):
        rl_runner.train(["--config-dir", "conf", "algo=mine"])
    (here / "conf/algo/mine.yaml").write_text(
        "{class: 'rl_runner:Algorithm', learning_rate: 0.1, actions: discrete, gamma: 0.9, batch_size: 8, "
        "hidden: [8], warmup_steps: 1}"
    )
    with pytest.raises(rl_runner.BadInput, match=r"algo.lr has no value.*In place of algo.learning_rate"):
        rl_runner.train(["--config-dir", "conf", "algo=mine"])
