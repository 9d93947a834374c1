"""The rate and the time left that a running job shows."""

import re
from types import SimpleNamespace

import pytest

from rl_runner.jobs import display
from rl_runner.jobs.pace import Pace


@pytest.mark.parametrize("burst", [1, 100, 1000])
def test_the_rate_is_true_however_the_updates_are_bunched(monkeypatch, capsys, burst):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(display, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monitor = display.JobMonitor({"total_steps": 10_000, "algo": {}})
    for clock.now in range(600):
        monitor.advance(10 * clock.now // burst * burst, None)
    rates = re.findall(r"(\d+) steps/s", capsys.readouterr().out)
    assert len(rates) > 10
    assert set(rates) == {"10"}


class Job:
    """Reports four times a second, and gives the seconds left that each report showed."""

    def __init__(self, warmup_steps=0, step=0):
        self.pace, self.now, self.step, self.shown = Pace(1_000_000, warmup_steps), 0.0, step, []
        self.report()

    def report(self, evaluated=False):
        self.pace.add(self.now, self.step, evaluated)
        if left := re.search(r"(\S+) left", self.pace.text()):
            hours, minutes, seconds = map(int, left[1].split(":"))
            self.shown.append((self.step, 3600 * hours + 60 * minutes + seconds))

    def work(self, seconds, rate=100):
        for _ in range(4 * seconds):
            self.now, self.step = self.now + 0.25, self.step + rate // 4
            self.report()

    def pause(self, seconds, steps=1):
        self.now, self.step = self.now + seconds, self.step + steps
        self.report()

    def is_right_throughout(self):
        return self.shown and all(abs(left - (1_000_000 - step) / 100) <= 1 for step, left in self.shown)


@pytest.mark.parametrize("seconds", [3, 600, 86_400])
@pytest.mark.parametrize("before", [0, 1, 100], ids="after {} s".format)
def test_a_pause_does_not_change_the_time_left(before, seconds):
    job = Job(step=500_000)  # as after a resume
    job.work(before)
    for _ in range(3):
        job.pause(seconds)
        job.work(5)
    assert job.is_right_throughout()


def test_nor_do_the_reports_that_piled_up_while_a_sweep_was_suspended():
    job = Job()
    job.work(10)
    job.pause(600, steps=25)
    for _ in range(2400):
        job.pause(0, steps=25)
    job.work(10)
    assert job.is_right_throughout()


def test_the_warm_ups_rate_gives_no_time_left():
    job = Job(warmup_steps=25_000)
    job.work(5, rate=5000)
    assert job.pace.text() == "  5,000 steps/s"
    job.work(60, rate=0)  # pre-training
    job.work(10)
    assert job.is_right_throughout()


def test_the_evaluations_to_come_count():
    job = Job()
    for seconds in (50, 50, 9000):  # the process was suspended during the last
        job.work(100)
        job.pause(seconds, steps=0)
        job.pause(0.1, steps=0)
        job.report(evaluated=True)
    assert job.shown[-1] == (30_000, pytest.approx(9700 + 97 * 50, abs=1))


def test_a_job_whose_every_step_is_slow_has_a_rate():
    job = Job(step=999_900)
    for _ in range(10):
        job.pause(20)
    assert job.shown[-1] == (999_910, 90 * 20)
