"""A part's section of the config as attributes, and which of the user's options anything has read."""

from types import SimpleNamespace
from typing import Any

from rl_runner.config.tree import Config


class Unread:
    """`watched` has each option that the user set, with the keys through which it can be read."""

    def __init__(self, watched: dict[str, list[str]] | None = None) -> None:
        self._watched = watched or {}
        self.keys = {key for keys in self._watched.values() for key in keys}

    def remaining(self) -> dict[str, list[str]]:
        return {option: keys for option, keys in self._watched.items() if self.keys.issuperset(keys)}


def as_attributes(tree: Config, section: str = "", unread: Unread | None = None) -> Any:
    values = {str(k): as_attributes(v, f"{section}.{k}", unread) if isinstance(v, dict) else v for k, v in tree.items()}
    keys = unread.keys if unread else set()
    waiting = {name for name in values if f"{section}.{name}" in keys}
    if not waiting:
        return SimpleNamespace(**values)

    class Options(SimpleNamespace):
        def __getattribute__(self, name: str) -> Any:
            if name in waiting or name == "__dict__":
                read = {name} if name in waiting else set(waiting)
                waiting.difference_update(read)
                keys.difference_update(f"{section}.{option}" for option in read)
                if not waiting:
                    del Options.__getattribute__  # from here on a read costs nothing
            return object.__getattribute__(self, name)

        def __reduce__(self) -> tuple[Any, ...]:
            return SimpleNamespace, (), vars(self)

    return Options(**values)
