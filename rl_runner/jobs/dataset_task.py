"""A command that names a dataset and no environment trains in the dataset's own."""

import shlex

from rl_runner.config.compose import Composer, Composition
from rl_runner.config.layers import Layer
from rl_runner.config.overrides import key_of, parse
from rl_runner.config.tree import Config


class DatasetComposer(Composer):
    def compose(self, arguments: list[str]) -> Composition:
        chosen = self._chosen(arguments)
        if not (path := chosen.get("demos.path")) or chosen.keys() & {"env", "env.id"}:
            return super().compose(arguments)
        from rl_runner.demos.for_run import dataset_overrides  # late, so that most mistakes do not wait for Gymnasium

        if "${" in str(path):
            path = super().compose(arguments).config["demos"]["path"]
        theirs = [override for override in dataset_overrides(str(path)) if key_of(override) not in chosen]
        composition = super().compose([*theirs, *arguments])
        composition.notes += [f"The dataset sets {shlex.join(theirs)}"] * bool(theirs)
        return composition

    def _chosen(self, arguments: list[str]) -> Config:
        """What the command and the user's files set. A copy that `rlrun init` made of the default task is no choice."""
        overrides = list(map(parse, arguments))
        default = _environments(self.library.layers("config")[0])
        chosen: Config = {}
        for name in self.selector.select(overrides):
            for layer in (layer for layer in self.library.layers(name) if not layer.packaged):
                chosen |= {key: value for key, value in layer.flat.items() if key != "env.id" or name[:4] != "env/"}
                if (named := _environments(layer)) and (name != "config" or named != default):
                    chosen["env"] = named
        return chosen | {override.key: override.value for override in overrides}


def _environments(layer: Layer) -> list[str]:
    """Those that its defaults list selects."""
    entries = (entry for entry in layer.defaults or [] if isinstance(entry, dict))
    return [value for entry in entries for key, value in entry.items() if key.split()[-1].strip("/") == "env"]
