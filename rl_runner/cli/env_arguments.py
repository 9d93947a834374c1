"""The `env.key=value` arguments of eval, record and demos."""

from rl_runner.config.arguments import Parser


def add_env_overrides(parser: Parser) -> None:
    about = "such as env.max_episode_steps=500"
    parser.add_argument("overrides", nargs="*", default=[], metavar="env.key=value", help=about)


def checked_env_keys(parser: Parser, overrides: list[str]) -> list[str]:
    keys = []
    for override in overrides:
        key, equals, _ = override.lstrip("+").partition("=")
        if not equals or key.partition(".")[0] != "env":
            parser.error(f"'{override}' is not a setting of the form env.key=value")
        if (key := "env.id" if key == "env" else key) in keys:
            parser.error(f"{key} is given twice. Keep one")
        keys.append(key)
    return keys
