"""Says in words whatever a reader of the numbers could not otherwise know."""

from collections.abc import Iterable, Iterator

import numpy as np

from rl_runner.config.tree import lookup
from rl_runner.demos.recording import counted
from rl_runner.report.labels import frozen, split, varying_keys
from rl_runner.report.model import Series
from rl_runner.report.scores import Result, Scoring, common_step, is_near
from rl_runner.runs.model import Run


def _seeds(runs: Iterable[Run]) -> str:
    numbers = [str(run.seed) for run in runs]
    return f"seed{'s' * (len(numbers) > 1)} {', '.join(numbers)}"


def _grouped(facts: Iterable[tuple[Run, str]]) -> list[str]:
    """One phrase for all the seeds of which the same is true."""
    alike = split((pair for pair in facts if pair[1]), lambda pair: pair[1])
    return [f"{_seeds(run for run, _ in pairs)} {pairs[0][1]}" for pairs in alike]


def run_caveats(series: Series) -> Iterator[str]:
    """What holds of the runs however they are scored."""
    kept = {run.seed: run.path for run in series.runs}
    for run in series.repeats:
        yield f"{series.title}: left out {run.path}, the same experiment and seed as {kept[run.seed]}."
    for run in series.runs:
        if run.config and run.path.name != f"seed_{run.seed}":
            yield f"{series.title}: {run.path} counts as seed {run.seed}, which its config gives."
    yield from (f"{series.title}: {phrase}." for phrase in _provenance(series.runs))
    unread = ((run, f"never read {key}, so setting it had no effect") for run in series.runs for key in _unread(run))
    warned = ((run, f"warned: {text}") for run in series.runs for text in run.record.get("warnings") or ())
    yield from (f"{series.title}: {phrase.rstrip('.')}." for phrase in _grouped([*unread, *warned]))


def _unread(run: Run) -> Iterable[str]:
    """Until a run has taken updates, most options are unread."""
    step = run.record.get("step", run.last_step)
    updated = "recorded" in run.record and step > (lookup(run.config, "algo.learning_starts") or 0)
    return run.record.get("unread_options") or () if updated and run.status == "finished" else ()


def panel_caveats(results: list[Result], scoring: Scoring) -> Iterator[str]:
    """For the experiments that are compared with each other."""
    ends = {r.series.experiment: common_step(r.series.runs) for r in results if r.scores}
    step = results[0].target
    if scoring.step is None and not is_near(step, max(ends.values(), default=0)):
        lengths = "; ".join(
            f"{', '.join(name for name in ends if ends[name] == end)} to {end:,}" for end in sorted(set(ends.values()))
        )
        yield f"{results[0].series.panel}: compared at step {step:,} because lengths differ ({lengths})."
    for result in results:
        series = result.series
        phrases = list(_raggedness(result, scoring))
        if series.offline_steps:
            which = "all its" if series.offline_steps == np.inf else f"its first {series.offline_steps:,.0f}"
            phrases.append(f"{which} steps are offline updates, not environment steps")
        if series.env != series.panel:
            phrases.append(f"shown beside {series.panel}, but scores may differ between versions of a task")
        yield from (f"{series.title}: {phrase}." for phrase in phrases)
        yield from run_caveats(series)


def _raggedness(result: Result, scoring: Scoring) -> Iterator[str]:
    runs = result.series.runs
    yield from _grouped((run, _fate(run, result, scoring)) for run in runs)
    finished = [run for run in result.scores if run.status == "finished" and not run.stopped]
    if finished and not is_near(min(r.last_step for r in finished), max(r.last_step for r in finished)):
        yield "seeds differ in length: " + "; ".join(_grouped((r, f"to {r.last_step:,}") for r in finished))
    yield from _grouped(
        (run, f"not evaluated at step {result.target:,}, so scored at step {step:,}")
        for run, step in zip(result.scores, result.scored_steps, strict=True)
        if not is_near(step, result.target) and not run.stopped
    )
    # A run's final evaluation may be off the schedule.
    grids = [run.steps[:-1] for run in result.scores]
    longest = max(grids, key=len, default=np.empty(0))
    if not all(np.array_equal(grid, longest[: len(grid)]) for grid in grids):
        yield "seeds were evaluated at different steps, so the curve interpolates between evaluations"
    counts = {run: len(scoring.values(run, result.target)) for run in result.scores}
    yield from _grouped(
        (run, f"averaged over only {counted(count, 'evaluation')}")
        for run, count in counts.items()
        if count < scoring.last
    )


def _fate(run: Run, result: Result, scoring: Scoring) -> str:
    """Why a run is special; nothing for one that finished and counts."""
    state = {"pending": "not started", "running": "still running"}.get(run.status, run.status)
    if run.status == "failed" and (error := str(run.record.get("error") or "").strip()):
        state += f" ({error.splitlines()[-1][:200]})"
    if run.stopped:
        state = f"stopped early ({run.stopped.rstrip('.')})"
        if run in result.scores:
            return f"{state} at step {run.last_step:,}; its last evaluation stands for later steps"
    if run in result.scores:
        return "" if run.status == "finished" else f"{state}, last evaluated at {run.last_step:,}; counted"
    if not len(run.steps):
        return f"{state}, with no evaluation; left out"
    if not is_near(run.last_step, result.target):
        return f"{state}, last evaluated at {run.last_step:,}; left out at step {result.target:,}"
    return f"{state}, with no finite {scoring.noun} at step {result.target:,}; left out"


def _provenance(runs: list[Run]) -> Iterator[str]:
    hashed = [run for run in runs if run.record.get("code")]
    if parts := varying_keys([run.record["code"] for run in hashed]):
        sides = " against ".join(map(_seeds, split(hashed, lambda run: frozen(run.record["code"]))))
        yield f"seeds made by different code are averaged ({', '.join(parts)}: {sides})"
    yield from _grouped((run, "resumed under changed code") for run in runs if run.record.get("earlier_code"))
    inexact = {run: "; ".join(run.record.get("notes") or ()) for run in runs if run.record.get("exact") is False}
    yield from _grouped(
        (run, f"not exact ({why})" if why else "resumed, but not exactly") for run, why in inexact.items()
    )


def timing_caveats(panel: list[Series]) -> Iterator[str]:
    """For reports that show wall time."""
    for series in panel:
        if untimed := [run for run in series.runs if len(run.steps) and not run.has("wall_time")]:
            which = f" for {_seeds(untimed)}" * (len(untimed) < len(series.runs))
            yield f"{series.title}: no wall times{which}; left out where time is shown."
    records = [run.record for series in panel for run in series.runs if run.record.get("hardware")]
    if len({frozen([record["hardware"], record.get("threads")]) for record in records}) > 1:
        yield f"{panel[0].panel}: wall times come from different hardware or thread counts."
