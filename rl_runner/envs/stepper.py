"""Seeds and steps an environment, and checks what it returns. Training and evaluation both go through here."""

import copy
import math
import operator
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import compress
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from rl_runner.config.tree import Config
from rl_runner.envs import wrappers
from rl_runner.envs.carried import Carried, generators_to_seed, seed_each
from rl_runner.envs.checks import fault_in, require_finite, success_of
from rl_runner.envs.construct import INSTABILITIES
from rl_runner.envs.layers import layers
from rl_runner.envs.make import wrapper_call
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import EnvFault
from rl_runner.ground.seeds import seed_globals

_OWN_WRAPPERS = (f"rl_runner.envs.{module}" for module in ("actions", "images", "masks", "suites", "wrappers"))
_SELF_CONTAINED = ("gymnasium.", "minatar.", "ale_py.", *_OWN_WRAPPERS)
_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # NumPy's own distance between two streams of PCG64


class Stepper:
    def __init__(
        self, env: gymnasium.Env, adapter: Adapter, success: str, training: bool = True, options: Config | None = None
    ) -> None:
        self._generators = generators_to_seed(env) if options and options["own_startup"] else []
        self._keeper = Carried(env) if options and options["clears_on_seed"] else None
        self.env, self._adapter, self._any_step = env, adapter, success == "any"
        self._name = "the environment" if training else "the evaluation environment"
        self.success: float | None = None  # of the episode, once it has ended
        for layer in layers(env):
            if isinstance(layer, wrappers.ActionRepeat):
                layer.keeps_success = self._any_step
        self._floats = slice(max((leaf.columns.stop for leaf in adapter.leaves if not leaf.in_bytes), default=0))
        # Space.seed makes a generator for each array, which would slow short episodes. These share one.
        self._spaces, self._bits = _sampling_spaces(env), np.random.PCG64(0)
        self._origin, self._generator = self._bits.state, np.random.Generator(self._bits)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is one of Gymnasium's own tasks, whose observations are flat arrays that no other copy shares."""
        *around, task = map(type, layers(self.env))
        is_bare = task.__module__.startswith("gymnasium.envs.") and set(around) <= {TimeLimit, OrderEnforcing}
        return is_bare and type(self) is Stepper and self._adapter.flat_shape is not None and not self._any_step

    def reset(self, seed: int) -> tuple[Any, np.ndarray]:
        """The observation, raw and flat."""
        seed_globals(seed)
        seed_each(self._generators, seed)
        self._bits.state = self._origin
        self._bits.advance(seed * _STRIDE % 2**128)
        for space in self._spaces:
            space._np_random = self._generator
        self.success = None
        INSTABILITIES.clear()
        result = self._keeper.reset_keeping(self.env.reset, seed) if self._keeper else self.env.reset(seed=seed)
        try:
            raw, _ = result if isinstance(result, tuple | list) else ()
            obs = self._adapter.observation(raw)
            require_finite(obs[self._floats], f"{self._name}'s observation", self._adapter)
            return raw, obs
        except Exception:
            self._refuse(result, "reset")
            raise

    def step(self, action: Any) -> tuple[Any, np.ndarray, float, bool, bool, dict[str, Any]]:
        """Gymnasium's five values, with the flat observation after the raw one."""
        return self.read(self.env.step(action))

    def read(self, result: Any) -> tuple[Any, np.ndarray, float, bool, bool, dict[str, Any]]:
        if INSTABILITIES:  # MuJoCo has put the robot back at its start, in mid-step
            raise EnvFault(
                f"{self._name}'s simulation went unstable, so its steps are not physical. MuJoCo: "
                f"{INSTABILITIES.pop()} Lower the model's timestep or gains, or the action bounds"
            )
        try:
            raw, reward, terminated, truncated, info = result
            reward = float(reward if isinstance(reward, float) else np.asarray(reward).item())
            obs = self._adapter.observation(raw)
            if not math.isfinite(sum(obs[self._floats].tolist(), reward)):  # one quick test for both
                require_finite(reward, f"{self._name}'s reward")
                require_finite(obs, f"{self._name}'s observation", self._adapter)
            terminated, truncated, _ = bool(terminated), bool(truncated), info.get
        except Exception:
            self._refuse(result, "step")
            raise
        if (terminated or truncated or self._any_step) and (success := success_of(info)) is not None:
            self.success = max(success, self.success or 0.0)
        return raw, obs, reward, terminated, truncated, info

    def _refuse(self, result: Any, method: str) -> None:
        if fault := fault_in(result, method, self._adapter):
            raise EnvFault(f"{self._name}'s {method}() returned {fault}") from None

    @contextmanager
    def spaces_left_alone(self) -> Iterator[None]:
        """Spaces that are class attributes are shared with every other instance."""
        generators = [space._np_random for space in self._spaces]
        for space in self._spaces:
            space._np_random = None
        try:
            yield
        finally:
            for space, generator in zip(self._spaces, generators, strict=True):
                space._np_random = generator


class _Apart(Stepper):
    """One of several in a process. If they shared the global generators or a class's spaces, none would repeat."""

    _get_numpys: Any = staticmethod(np.random.mtrand.get_bit_generator)
    _set_numpys: Any = staticmethod(np.random.mtrand.set_bit_generator)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._globals: Any = random.getstate(), copy.deepcopy(self._get_numpys())
        self._lent: list[tuple[Any, Any]] = []

    def _swap(self) -> None:
        (python, numpy), self._globals = self._globals, (random.getstate(), self._get_numpys())
        random.setstate(python)
        self._set_numpys(numpy)

    def _aside(self, call: Any, argument: Any) -> Any:
        self._swap()
        for space, generator in self._lent:
            space._np_random = generator
        try:
            return call(argument)
        finally:
            self._lent = [(space, space._np_random) for space in self._spaces]  # it may have seeded them itself
            self._swap()

    def reset(self, seed: int) -> Any:
        return self._aside(super().reset, seed)

    def step(self, action: Any) -> Any:
        return self._aside(super().step, action)


class _AsIfAlone(_Apart):
    """Slower, but it keeps the spare normal number that NumPy holds back, and so draws as a lone environment does."""

    _get_numpys, _set_numpys = staticmethod(np.random.get_state), staticmethod(np.random.set_state)


def stepper_for(env: gymnasium.Env, adapter: Adapter, recipe: Recipe, among: int = 1, training: bool = True) -> Stepper:
    """Tasks that are known to draw from nothing that they share are spared the swaps."""
    shares = not all(type(layer).__module__.startswith(_SELF_CONTAINED) for layer in layers(env))
    given = [*recipe.env["wrappers"], *recipe.env["train_wrappers"]]  # which may hold a user's function
    shares = among > 1 and (shares or any(wrapper_call(one)[0] not in wrappers.__all__ for one in given))
    kind = Stepper if not shares else _Apart if training else _AsIfAlone
    return kind(env, adapter, recipe.evaluation["success"], training, recipe.env)


def step_together(steppers: Sequence[Stepper], actions: Any) -> Iterable[Any]:
    """What each one's `step` gives, as columns. Those of plain tasks are checked all at once."""
    if len(steppers) == 1 or not steppers[0].is_plain:
        return zip(*[stepper.step(action) for stepper, action in zip(steppers, actions, strict=True)], strict=True)
    stacked = np.asarray(actions)  # a Discrete space checks NumPy's integers faster than Python's
    results = [stepper.env.step(action) for stepper, action in zip(steppers, stacked, strict=True)]
    raws, rewards, terminated, truncated, infos = zip(*results, strict=True)
    rows, rewards = np.array(raws, np.float32), tuple(map(float, rewards))
    terminated, truncated = tuple(map(bool, terminated)), tuple(map(bool, truncated))
    is_sound = not INSTABILITIES and math.isfinite(sum(rewards, rows.sum(dtype=float).item()))
    lanes = range(len(steppers))
    for lane in compress(lanes, map(operator.or_, terminated, truncated)) if is_sound else lanes:
        steppers[lane].read(results[lane])  # which judges its success, or says what is wrong
    return raws, rows, rewards, terminated, truncated, infos


def _sampling_spaces(env: gymnasium.Env) -> list[Any]:
    """Every space that the environment or a wrapper holds, such as one that goals are drawn from."""
    owners = [owner for layer in layers(env) for owner in (layer, *type(layer).__mro__)]
    waiting, found = [value for owner in owners for value in getattr(owner, "__dict__", {}).values()], {}
    while waiting:
        if isinstance(space := waiting.pop(), spaces.Space) and hasattr(space, "_np_random"):
            found[id(space)] = space
            waiting += space.values() if isinstance(space, spaces.Dict) else getattr(space, "spaces", ())
    return list(found.values())
