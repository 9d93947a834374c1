"""Composes and validates a job's config. Imports no torch."""
