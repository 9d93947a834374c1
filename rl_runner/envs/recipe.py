"""What environments are made and played by. Nothing else of a config reaches this folder."""

import os
import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

from rl_runner.config.tree import Config
from rl_runner.envs.child import call_in_child
from rl_runner.ground.seeds import derive_seed, seed_globals

Found = TypeVar("Found")

ENTROPY = random.Random()  # in place of the system's, for the generators that a constructor makes without a seed
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ENTROPY.seed)  # or a vector's workers would all draw alike


def seed_every_global(seed: int) -> None:
    """Torch's too, from which the networks draw, so what it seeds must not be training's episodes."""
    seed_globals(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


class Recipe(NamedTuple):
    env: Config
    evaluation: Config
    seed: int

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config["env"], config["eval"], config["seed"])

    def seed_startup(self, instance: object = 0) -> None:
        """For what a constructor draws, which may be the task itself. So evaluation's is built as the first lane's."""
        lane = [] if instance in (0, "evaluation") else [instance]
        seed_every_global(derive_seed(self.seed, "environment", *lane * (self.env["own_startup"] is not False)))
        ENTROPY.seed(derive_seed(self.seed, "entropy", *lane))

    def look(self, function: Callable[..., Found], *arguments: Any) -> Found:
        """Calls a function that makes the environment. If its run makes no copy here, a process may get one, ever."""
        copies_here = self.evaluation["on"] == "copy" and self.evaluation["episodes"]
        if copies_here or self.env["id"].rpartition(":")[0] in ("", "__main__"):
            return function(*arguments)
        return call_in_child(function, *arguments)
