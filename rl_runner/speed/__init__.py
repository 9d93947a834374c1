"""Kernels and recording: the only code that uses torch's private names."""
