"""Trained policies: saving, loading, evaluating and exporting."""
