"""What a part declares about its options and needs. A subclass has its parents' declarations and its own."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from rl_runner.config.outline import outline
from rl_runner.config.registry import KINDS, part_class
from rl_runner.config.tree import Config, lookup
from rl_runner.errors import BadInput
from rl_runner.rules import TEXT, Rule, each


class Declaration:
    option_rules: ClassVar[dict[str, Rule]] = each(TEXT, "class name")  # by key within the part's section
    added_options: ClassVar[Config] = {}  # keys that came later, with the values that give the earlier behaviour
    default_options: ClassVar[Config] = {}  # of a user's class; a built-in's are in its YAML file
    needs_demonstrations = False
    per_env: ClassVar[tuple[str, ...]] = ()  # attributes of which each of `env.count` environments needs its own

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        """A sentence for each setting of the whole config that this part cannot work with."""
        return ()

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        """The same, given the environment's spaces."""
        return ()

    @classmethod
    def dataset_problems(cls, config: Config, returns: Any) -> Iterable[str]:
        """The same, given the returns of the demonstrations' episodes."""
        return ()


def declaration(part: str, name: Any) -> Any:
    """A user's class itself; for a built-in, its outline, which does not wait for torch."""
    kind, name = KINDS[part], str(name)
    if ":" in name and "${" not in name:
        return part_class(part, name)
    return outline(*kind.target(kind.classes.get(name, kind.base)).split(":"))


def declarations(config: Config) -> dict[str, Any]:
    return {part: declaration(part, lookup(config, f"{part}.class")) for part in KINDS}


def inherited(part: str, name: Any, table: str) -> dict[str, Any]:
    owners = declaration(part, name).__mro__[::-1]
    return {key: value for owner in owners for key, value in vars(owner).get(table, {}).items()}


def option_rules(config: Config) -> dict[str, Rule]:
    """The rules of the parts that `config` selects, by full key."""
    rules = {}
    for part, declared in declarations(config).items():
        own = getattr(declared, "own_options", ())
        for owner in declared.__mro__[::-1]:
            for key, rule in vars(owner).get("option_rules", {}).items():
                if not isinstance(rule, Rule):
                    raise BadInput(f"{owner.__name__}.option_rules['{key}'] must be one of rl_runner.rules.")
                if key not in own or not _is_ours(owner):
                    rules[f"{part}.{key}"] = rule
    return rules


def builtin_rules() -> dict[str, Rule]:
    """The rules of every built-in part together."""
    return {
        f"{part}.{key}": rule
        for part, kind in KINDS.items()
        for name in kind.classes
        for key, rule in inherited(part, name, "option_rules").items()
    }


def added_options(config: Config, of_users: bool = True) -> Config:
    """By full key. Without `of_users` no user's module is imported, and a user's part has what all built-ins share."""
    added: Config = {}
    for part, kind in KINDS.items():
        name = str(lookup(config, f"{part}.class"))
        possible = kind.classes if ":" in name and not of_users else [name]
        first, *others = (inherited(part, one, "added_options").items() for one in possible)
        added |= {f"{part}.{key}": value for key, value in first if all((key, value) in other for other in others)}
    return added


def part_problems(config: Config, hook: str = "config_problems", *more: Any) -> Iterator[str]:
    for declared in declarations(config).values():
        for owner in declared.__mro__[::-1]:
            if hook in vars(owner):
                yield from vars(owner)[hook].__get__(None, declared)(config, *more) or ()


def undeclared_episode_state(config: Config) -> Iterator[str]:
    """Users' classes that follow an episode, and would mix several up."""
    for declared in declarations(config).values():
        for owner in declared.__mro__:
            hooks = vars(owner).keys() & {"end_episode", "observe_reward", "observe"}
            if hooks and not _is_ours(owner) and "per_env" not in vars(owner):
                yield (
                    f"{owner.__name__}.{min(hooks)} would see env.count's episodes mixed up. In the class, name the "
                    'attributes that belong to one episode, as in per_env = ("noise",), or per_env = () if none does.'
                )


def _is_ours(owner: type) -> bool:
    return owner.__module__.startswith("rl_runner.")
