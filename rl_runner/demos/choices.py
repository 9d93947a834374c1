"""What a command says about how to read its demonstrations."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput


@dataclass
class Choices:
    """The keys of `demos`, where None leaves a question to the file."""

    episodes: int | None = None
    allow_pickle: bool = False
    rescale_actions: bool | None = None
    zero_rows: str | None = None
    ends: str | None = None
    # The `env` section, and the keys that the command itself sets.
    env: Config = field(default_factory=dict)
    typed: Collection[str] = ()
    # A saved run goes on with the reading that it began with.
    settled: bool = False

    @property
    def states_limit(self) -> bool:
        return bool(self.env.get("max_episode_steps")) or "env.max_episode_steps" in self.typed

    def doubt(self, text: str) -> None:
        if not self.settled:
            raise BadInput(text)

    def ask(self, key: str, question: str, shown: Any = None) -> None:
        """Where `key` is unset, takes the answer that the file has `shown`, or else refuses."""
        if getattr(self, key) is None:
            if shown is None:
                self.doubt(question)
            elif not self.settled:
                setattr(self, key, shown)
