"""Which files a command selects, and in what order: Hydra's defaults lists."""

import re
from functools import cache

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from rl_runner.config.hydra_source import MOST_FILES, defaults_list
from rl_runner.config.library import GROUPS, Library
from rl_runner.config.overrides import Override, key_of, parse_with_hydra
from rl_runner.config.strays import strays
from rl_runner.errors import BadInput, suggest

HYDRAS_SETTINGS = (
    "of Hydra's settings, rlrun uses only hydra.launcher and hydra.sweeper, and a sampler only with "
    "hydra/sweeper=optuna. Remove it. Results and logs go under out=, and -m makes a sweep."
)


class Selector:
    def __init__(self, library: Library, primary: str) -> None:
        if not library.has(primary):
            hint = "".join(f" {text}" for text, _ in strays(library, [primary]))
            raise BadInput(f"--config-name: there is no {primary}.yaml in the --config-dir folder.{hint}")
        self.library, self.primary = library, primary
        self._defaults_list = cache(self._ask_hydra)
        self.warnings: dict[str, None] = {}

    def is_group(self, key: str) -> bool:
        return key == "experiment" or (key != "tuned" and bool(self.library.options(key)))

    def refuse_second_additions(self, arguments: list[str]) -> None:
        """A later choice replaces an earlier one, which a second `+` does not suggest."""
        for group in filter(self.is_group, map(key_of, arguments)):
            names = dict.fromkeys(one.partition("=")[2] for one in arguments if one.startswith(f"+{group}="))
            if len(names) > 1:
                raise BadInput(f"+{group} is given twice. To apply both, write +{group}=[{','.join(names)}].")

    def without_glob(self, argument: str) -> str:
        """`algo=glob(td*)` as `algo=td3,td7`."""
        start, _, text = argument.partition("=")
        if not re.match(r"\s*glob\s*\(", text) or not self.is_group(group := key_of(argument)):
            return argument
        options = self.library.options(group)
        if not (names := parse_with_hydra(argument).value().filter(options)):  # type: ignore[union-attr]
            raise BadInput(f"'{argument}' matches nothing. Options: {', '.join(options) or 'none'}.")
        return f"{start}={','.join(names)}"

    def _group_arguments(self, overrides: list[Override]) -> list[str]:
        """The group choices among `overrides`, spelled as Hydra wants them."""
        chosen = {override.key: override.value for override in overrides if self.is_group(override.key)}
        arguments = []
        for group, value in chosen.items():
            is_listed = group in GROUPS or group.startswith("hydra/")
            if is_listed and value in (None, "", []):
                raise BadInput(f"{group} needs a value. `rlrun list` shows the options.")
            if is_listed and isinstance(value, list) and len(value) > 1:
                raise BadInput(f"{group} takes one name. For a run of each, write -m {group}=A,B without brackets.")
            is_listed = is_listed or any(name.startswith(f"{group}/") for name in self._defaults_list())
            if value is None:
                arguments += [f"~{group}"] * is_listed
            else:
                names = [str(name).removesuffix(".yaml") for name in (value if isinstance(value, list) else [value])]
                text = repr(names if isinstance(value, list) else names[0])
                arguments.append(f"{'' if is_listed else '+'}{group}={text}")
        return arguments

    def select(self, overrides: list[Override]) -> list[str]:
        """File names, such as `algo/td3`, in the order in which they are laid over each other."""
        names = self._defaults_list(*self._group_arguments(overrides))
        for text, certain in strays(self.library, names):
            if certain:
                raise BadInput(f"{text} Otherwise move it out of the folder.")
            self.warnings[text] = None
        return names

    def _ask_hydra(self, *arguments: str) -> list[str]:
        try:
            names = defaults_list(self.library, self.primary, list(arguments))
        except MissingConfigException as error:
            raise self._unknown(str(error.missing_cfg_file)) from error
        except (HydraException, OmegaConfBaseException, OSError, ValueError) as error:
            raise self._explained(str(error).strip()) from error
        except RecursionError:
            raise BadInput(
                f"With {' '.join(arguments) or self.primary}, files extend each other in a circle, or more than the "
                f"limit of {MOST_FILES} times. Remove one of them from the other's `defaults`."
            ) from None
        for name in names:  # Hydra also finds the files of its installed plugins
            if not self.library.layers(name):
                raise self._unknown(name)
        return names

    def _explained(self, message: str) -> BadInput:
        unlisted = re.search(r"Could not override '([\w/]+)'\. No match", message)
        if unlisted and unlisted[1].startswith("hydra/"):
            return BadInput(f"{unlisted[1]} would have no effect: {HYDRAS_SETTINGS}")
        if unlisted and (group := unlisted[1]) in GROUPS:
            if (primary := self.library.layers(self.primary)[-1]).is_complete:
                return BadInput(
                    f"{primary.source} is a run's config, so no {group} can be chosen. "
                    "Set single keys, such as env.id=NAME, or begin from the command in its run.json."
                )
            line = next(entry for entry in self.library.layers("config")[0].defaults or [] if group in entry)
            return BadInput(
                f"{primary.source} has no {group} in its `defaults`, so none can be chosen. "
                f"Add the line `- {group}: {line[group]}` at their top."
            )
        return BadInput(f"Cannot compose the config: {message}")

    def _unknown(self, path: str) -> BadInput:
        group, _, name = path.rpartition("/")
        options = [option for option in self.library.options(group) if not option.startswith("sampler/")]
        known = f"Options: {', '.join(options)}." if options else f"Put it in DIR/{group}/ and pass --config-dir DIR."
        hint = "".join(f" {text}" for text, _ in strays(self.library, [path]))
        hint += f" For a class, choose its parent and add algo.class={name}." * (group == "algo" and ":" in name)
        return BadInput(f"Unknown {group or 'config'} '{name}'.{hint or suggest(name, options)} {known}")
