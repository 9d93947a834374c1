"""The rate and the time left that a running job shows."""

import re
from types import SimpleNamespace

import pytest

from rl_runner.jobs import display


@pytest.mark.parametrize("burst", [1, 100, 1000])
def test_the_rate_is_true_however_the_updates_are_bunched(monkeypatch, capsys, burst):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(display, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monitor = display.JobMonitor(display.Display(), total_steps=10_000)
    for clock.now in range(600):
        monitor.advance(10 * clock.now // burst * burst, None)
    rates = re.findall(r"(\d+) steps/s", capsys.readouterr().out)
    assert len(rates) > 10
    assert set(rates) == {"10"}
