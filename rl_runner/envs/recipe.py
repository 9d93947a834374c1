"""What environments are made and played by. Nothing else of a config reaches this folder."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

from rl_runner.config.tree import Config
from rl_runner.envs.child import call_in_child
from rl_runner.ground.seeds import derive_seed, seed_globals

Found = TypeVar("Found")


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
        """For what an environment draws in its constructor. `instance` is a lane's number, or a purpose."""
        own = self.env["own_startup"] is not False
        seed = derive_seed(self.seed, "environment", *[instance] * bool(own and instance))
        (seed_every_global if own else seed_globals)(seed)

    def look(self, function: Callable[..., Found], *arguments: Any) -> Found:
        """Calls a function that makes the environment. If its run makes no copy here, a process may get one, ever."""
        copies_here = self.evaluation["on"] == "copy" and self.evaluation["episodes"]
        if copies_here or self.env["id"].rpartition(":")[0] in ("", "__main__"):
            return function(*arguments)
        return call_in_child(function, *arguments)
