"""Tells apart runs that were made before and after an edit to the user's code or files, from run.json alone."""

import hashlib
import re

from rl_runner.config.registry import KINDS
from rl_runner.config.tree import lookup, show
from rl_runner.report.labels import split
from rl_runner.runs.model import Run
from rl_runner.runs.task import is_task_key, task_settings


def _sources(run: Run) -> dict[str, str]:
    """Digests by name. Older records have one for each part, with rlrun's code, whose release the loop's shows."""
    if "sources" in run.record:
        return {name: str(digest) for name, digest in run.record["sources"].items()}
    named = {kind.noun: lookup(run.config, f"{part}.class") for part, kind in KINDS.items()}
    named |= {"environment": run.env, "callbacks": run.config.get("callbacks")}
    if ":" not in run.env:
        named["environment"] = lookup(run.config, "env.wrappers") or lookup(run.config, "env.train_wrappers")
    versions = [*run.record.get("earlier_code", []), run.record.get("code", {})]
    return {
        f"the source_{alike[0].get('loop')} {show(name)}": " ".join(dict.fromkeys(str(one[noun]) for one in alike))
        for noun, name in named.items()
        for alike in split((one for one in versions if noun in one), lambda one: one.get("loop"))
        if ":" in show(name)
    }


def _defines_task(run: Run, source: str) -> bool:
    """Whether the task's id or settings name it, as they do `the module robots` or `the file arm.xml`."""
    if re.match("the (module|value) (?!rl_runner)", source) and source in run.record.get("sources", ()):
        others = (value for key, value in run.settings.items() if not is_task_key(key))
        if not any(":" in show(value) for value in others if value != run.env):
            return True  # nothing else can have imported it
    subject = re.sub(r"^the \w+ (of )?", "", source)
    texts = [run.env, *map(show, task_settings(run.config).values())]
    return any(re.search(rf"(^|[\[,:]){re.escape(subject)}($|[\],:}}]|\.[A-Z])", text) for text in texts)


def code_versions(runs: list[Run], of_task: bool) -> dict[Run, str]:
    """A short digest for each version of the task's sources, or of the others; all are empty if none was edited."""
    sources = {run: _sources(run) for run in runs}
    outputs = {name for run in runs for name in run.record.get("written", ())}
    digests: dict[str, set[str]] = {}
    for own in sources.values():
        for name in own.keys() - outputs:
            digests.setdefault(name, set()).add(own[name])
    edited = sorted(name for name, found in digests.items() if len(found) > 1)
    if not (edited := [name for name in edited if any(_defines_task(run, name) for run in runs) == of_task]):
        return dict.fromkeys(runs, "")
    versions = {
        run: hashlib.sha256(repr([own.get(name) for name in edited]).encode()).hexdigest()[:6]
        for run, own in sources.items()
        if own or len(run.steps)
    }
    # A seed that has not started has no version yet.
    return dict.fromkeys(runs, next(reversed(versions.values()))) | versions
