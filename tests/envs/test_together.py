"""Copies of Gymnasium's own tasks are read as arrays, and must give what each gives alone."""

import gymnasium
import numpy as np
import pytest
from parts import compose

from rl_runner import RunFailed
from rl_runner.envs.make import make_env
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import step_together, stepper_for


def three_steppers(*overrides):
    recipe = Recipe.of(compose("algo=ppo", "tuned=none", *overrides))
    envs = [make_env(recipe.env, training=True) for _ in range(3)]
    steppers = [stepper_for(env, Adapter.of(env, "task"), recipe, among=3) for env in envs]
    for seed, stepper in enumerate(steppers):
        stepper.reset(seed)
    return steppers


def random_actions(steppers):
    return [stepper.env.action_space.sample() for stepper in steppers]


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Hopper-v5"])
def test_together_they_give_what_each_gives_alone(task):
    together, alone = (three_steppers(f"env={task}", "env.max_episode_steps=25") for _ in range(2))
    assert together[0].is_plain
    ends = 0
    for step in range(60):
        actions = random_actions(alone)
        rows = zip(*step_together(together, actions), strict=True)
        for first, second, action, (_, obs, *rest, _) in zip(together, alone, actions, rows, strict=True):
            _, expected, *expected_rest, _ = second.step(action)
            assert (obs.tobytes(), rest, type(rest[0])) == (expected.tobytes(), expected_rest, float)
            if any(rest[1:]):
                ends += 1
                first.reset(step), second.reset(step)
    assert ends >= 6


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda obs, reward: (obs * np.nan, reward), "observation is NaN"),
        (lambda obs, reward: (obs, np.inf), "reward is infinite"),
    ],
)
def test_one_lanes_fault_is_named(spoil, cause):
    steppers = three_steppers("env=Pendulum-v1")
    obs, reward, *rest = steppers[2].env.step(np.zeros(1))
    steppers[2].env.unwrapped.step = lambda action: (*spoil(obs, reward), *rest)
    with pytest.raises(RunFailed, match=cause):
        step_together(steppers, random_actions(steppers))


def test_so_is_an_unstable_simulation():
    steppers = three_steppers("env=HalfCheetah-v5")
    steppers[1].env.unwrapped.data.qvel[:] = 1e12
    with pytest.raises(RunFailed, match="went unstable"):
        step_together(steppers, random_actions(steppers))


def sharing_its_array(shared=np.zeros(3, np.float32)):  # noqa: B008
    def into_shared(obs):
        shared[:] = obs
        return shared

    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), into_shared, None)


def test_a_users_function_inside_gymnasiums_wrapper_is_read_lane_by_lane():
    steppers = three_steppers("env=envs.test_together:sharing_its_array")
    _, rows, *_ = step_together(steppers, random_actions(steppers))
    assert len({row.tobytes() for row in rows}) == 3


def windy(env):
    step = env.step
    env.step = lambda action: step(action + np.random.normal(size=action.shape))
    return env


def test_a_wrapper_that_patches_the_task_draws_from_its_own_lane():
    together, alone = (three_steppers("env=Pendulum-v1", "env.wrappers=[envs.test_together:windy]") for _ in range(2))
    _, rows, *_ = step_together(together, np.zeros((3, 1)))
    assert np.array_equal(rows, [stepper.step(np.zeros(1))[1] for stepper in alone])


def test_flags_are_bools_whatever_the_task_gives():
    steppers = three_steppers("env=Hopper-v5", "env.kwargs.terminate_when_unhealthy=0")
    steppers[0].env.unwrapped.data.qpos[2] = 1  # leaning too far
    *_, terminated, truncated, _ = step_together(steppers, random_actions(steppers))
    assert {type(flag) for flag in terminated + truncated} == {bool}
