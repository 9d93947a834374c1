"""Where the search finds what runs/job.py defines."""

from rl_runner.runs.job import Job as Job
from rl_runner.runs.job import Outcome as Outcome
