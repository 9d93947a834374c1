"""Builds a run's callbacks from its config, and calls them."""

import copy
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rl_runner.callbacks.base import Callback, LiveRun
from rl_runner.callbacks.infos import InfoMeans
from rl_runner.callbacks.stopping import EarlyStopping
from rl_runner.callbacks.tensorboard import TensorBoard
from rl_runner.callbacks.trackers import Tracker
from rl_runner.config.registry import import_object
from rl_runner.config.tree import Config
from rl_runner.envs.batch import Round
from rl_runner.envs.make import wrapper_call
from rl_runner.errors import BadInput, RunFailed, StateIntact
from rl_runner.ground.seeds import preserved_globals


def users_callbacks(config: Config) -> list[Callback]:
    built = []
    for name, arguments in map(wrapper_call, config["callbacks"]):
        found = import_object(name, "callbacks") if ":" in name else None
        if not (isinstance(found, type) and issubclass(found, Callback)):
            raise BadInput(f"callbacks: {name} must be a subclass of rl_runner.Callback, named as my_module:MyClass.")
        if hooks := sorted(hook for hook in dir(found) if hook.startswith("on_") and not hasattr(Callback, hook)):
            known = ", ".join(hook for hook in vars(Callback) if hook.startswith("on_"))
            raise BadInput(f"callbacks: {name}.{hooks[0]} would never be called. The hooks are {known}.")
        try:
            built.append(found(**arguments))
        except Exception as error:
            raise BadInput(f"callbacks: {name} failed with {type(error).__name__}: {error}") from error
    return built


class Callbacks:
    def __init__(self, run: LiveRun, users: list[Callback]) -> None:
        self.run, log = run, run.config["log"]
        self.stopping = EarlyStopping()
        self._with_state = [*users, self.stopping, *[InfoMeans()] * bool(log["info"])]
        self._has_users = bool(users)
        self._saved: list[Any] | None = None
        # Last, so that they see what the others have logged.
        self._all = [*self._with_state, *[TensorBoard()] * log["tensorboard"]]
        self._all += [Tracker(name) for name in ("wandb", "mlflow") if log[name]]

    @property
    def watch_steps(self) -> bool:
        return any(getattr(one.on_step, "__func__", None) is not Callback.on_step for one in self._all)

    def call_on_step(self, step: Round) -> None:
        names = "obs", "action", "reward", "next_obs", "terminated", "ended"
        columns = {name: np.asarray(getattr(step, name)) for name in names}
        self.call("on_step", replace(step, **columns))  # type: ignore[arg-type]

    def start(self, reenter: Callable[[], object]) -> None:
        """Saved state is loaded again afterwards: `on_start` may build what it goes into, and must not undo it."""
        envs = self.run.envs
        state = copy.deepcopy(envs.state_dict()) if self.run.resumed and self._has_users else None
        self.call("on_start")
        if state is not None and envs.has_been_touched:
            with preserved_globals():
                envs.load_state_dict(state)
                reenter()
        self._load()
        self._saved = None

    def _load(self, *ignored: type[Exception]) -> None:
        for callback, saved in zip(self._with_state, self._saved or (), strict=False):
            with suppress(*ignored):
                callback.load_state_dict(copy.deepcopy(saved))

    def call(self, hook: str, *values: Any) -> None:
        """One that raises does not keep the event from the others."""
        failures = []
        for callback in self._all:
            try:
                getattr(callback, hook)(self.run, *(dict(x) if isinstance(x, dict) else x for x in values))
            except Exception as error:
                failures.append((type(callback).__name__, error))
        if self._has_users and hook in ("on_log", "on_evaluation"):  # the others come too often to afford it
            from rl_runner.speed.recording import doubt_recordings  # late, so that checking a command needs no torch

            doubt_recordings()
        for name, cause in failures:
            frame = traceback.extract_tb(cause.__traceback__)[-1]
            place = f"{frame.filename}, line {frame.lineno}"
            raise StateIntact(f"{name}.{hook} raised {type(cause).__name__}: {cause} ({place})") from cause

    def state_dict(self) -> dict[str, Any]:
        each = self._saved or [callback.state_dict() for callback in self._with_state]
        return {"stopped": self.run.stopped, "each": each}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.run.stopped, self._saved = state["stopped"], state["each"]
        self._load(RunFailed)
