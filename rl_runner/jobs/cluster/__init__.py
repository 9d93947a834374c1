"""Hydra's plugins: the Ray and submitit launchers and the Optuna sweeper."""
