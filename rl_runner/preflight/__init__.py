"""Tries the task, and checks the machine, before anything is written."""
