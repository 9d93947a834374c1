"""The results folder: identity, locks, metrics and checkpoints."""
