"""The earlier import path of `rl_runner.runs.spreadsheet`."""

from rl_runner.runs.spreadsheet import Sheet, read_csv, read_pairs, read_text

__all__ = ["Sheet", "read_csv", "read_pairs", "read_text"]
