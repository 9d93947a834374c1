"""Replay: storage, sampling, relabelling and n-step returns."""
