"""A hyperparameter search. Only study.py knows Optuna."""
