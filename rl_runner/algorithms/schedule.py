"""How many updates are due after a step."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.ground.state import Stateful

_LONGEST_FIRST_EPISODE, _LONGEST_EPISODE = 1000, 10_000  # steps of each lane that updates wait for an episode's end


class UpdateSchedule(Stateful):
    """Every `train_every` steps, `train_every x updates_per_step` updates; fractions carry over."""

    def __init__(self, options: Any) -> None:
        self._options = options
        self.episodes = 0
        self.bursts = 0

    def before_start(self) -> int:
        """Updates that come before step 0 and its evaluation."""
        return int(getattr(self._options, "pretrain_updates", 0))

    def after_offline_step(self) -> int:
        return 1

    def after_steps(self, before: int, step: int, returns: dict[int, float]) -> int:
        """For the steps after `before`, up to `step`. `returns` has, by lane, those of the episodes that they ended."""
        self.episodes += len(returns)
        if not self._started(step):
            return 0
        start, every, earlier = self._options.learning_starts, self._options.train_every, self.bursts
        self.bursts += (step - start) // every - max(before - start, 0) // every
        return self._total(self.bursts) - self._total(earlier)

    def after_updates(self) -> None:
        """Once none is owed any more."""

    def _started(self, step: int) -> bool:
        return bool(step > self._options.learning_starts and self.episodes >= self._options.min_episodes)

    def _total(self, bursts: int) -> int:
        numerator, denominator = _as_ratio(self._options.updates_per_step)
        return int(bursts * self._options.train_every * numerator // denominator)


@lru_cache(16)
def _as_ratio(number: float) -> tuple[int, int]:
    return Fraction(number).limit_denominator(1_000_000).as_integer_ratio()


class AssessmentSchedule(UpdateSchedule):
    """Holds updates back while the policy is assessed over whole episodes (Fujimoto et al. 2023, section 5)."""

    added_state = ("released_at",)

    def __init__(self, options: Any, promote: Callable[[], None], lanes: int = 1) -> None:
        super().__init__(options)
        self._promote = promote
        self.held_back = 0
        self.released = 0
        self.returns: list[float] = []
        self.score_to_beat = -float("inf")
        self.late = False
        self.episode_began, self.released_at = [0] * lanes, 0

    def after_offline_step(self) -> int:
        self._promote()  # there are no episodes to assess it by
        return 1

    def after_steps(self, before: int, step: int, returns: dict[int, float]) -> int:
        self.held_back += super().after_steps(before, step, returns)
        if returns:
            return self._after_episodes(step, returns)
        patience = (_LONGEST_EPISODE if self.episodes else _LONGEST_FIRST_EPISODE) * len(self.episode_began)
        if self.held_back <= patience * self._options.updates_per_step or step - max(self.episode_began) <= patience:
            return 0
        return self._release(step)

    def after_updates(self) -> None:
        """An endless task gives nothing to assess by. Nor, for a long while, may lanes that began in the warm-up."""
        awaits_first = self.score_to_beat == -float("inf") and len(self.episode_began) > 1
        if awaits_first or self.released_at > max(self.episode_began):
            self._promote()

    def _after_episodes(self, step: int, returns: dict[int, float]) -> int:
        began = {lane: self.episode_began[lane] for lane in returns}
        for lane in returns:
            self.episode_began[lane] = step
        # An episode says nothing about the policy if updates have interrupted it, or if it began during warm-up.
        unbroken = [lane for lane in returns if began[lane] >= self.released_at]
        if not unbroken or not self._started(step):
            return 0
        assessed = [returns[lane] for lane in unbroken if began[lane] >= self._options.warmup_steps]
        return self._release(step) if not assessed or self._assessment_ends(assessed) else 0

    def _release(self, step: int) -> int:
        due, self.held_back, self.returns = self.held_back, 0, []
        self.released, self.released_at = self.released + due, step
        if not self.late and self.released > self._options.assessment.late_after:
            self.late = True
            discount = self._options.assessment.late_discount
            self.score_to_beat *= discount if self.score_to_beat > 0 else 2 - discount  # lower, whatever its sign
        return due

    def _assessment_ends(self, returns: list[float]) -> bool:
        """All that end together count, or one lucky start would set a score that no better policy beats."""
        options = self._options.assessment
        self.returns += returns
        if min(returns) < self.score_to_beat:
            return True
        if len(self.returns) < (options.late_episodes if self.late else options.episodes):
            return False
        self.score_to_beat = min(self.returns)
        self._promote()
        return True


def updates_past_the_horizon(config: Config) -> Iterable[str]:
    algo, steps = config["algo"], config["total_steps"]
    offline = steps if algo["offline_steps"] == "all" else min(algo["offline_steps"], steps)
    updates = offline + int(max(steps - max(offline, algo["learning_starts"]), 0) * algo["updates_per_step"])
    if updates > (algo["lr_horizon"] or updates) and not algo["lr_end_share"] and not config["settled"]:
        yield (
            f"algo={algo['name']} counts algo.lr_horizon in updates, so the critics' rate falls to 0 before the last "
            f"of {updates}. Raise it, or algo.lr_end_share."
        )


def past_the_horizon(config: Config) -> Iterable[str]:
    horizon, steps = config["algo"]["lr_horizon"], config["total_steps"]
    if horizon and steps > horizon and not config["algo"]["lr_end_share"]:
        more = max(steps - horizon, config["algo"].get("rollout_steps", 0))
        yield (
            f"The learning rate falls to 0 at algo.lr_horizon={horizon}, before total_steps={steps}. Raise it, which "
            "makes a new experiment, or set algo.lr_schedule=constant. To go on from a run that has got there, repeat "
            f"its first command with `init.from=RUN_FOLDER total_steps={more} algo.lr_horizon={more} name=further`."
        )
