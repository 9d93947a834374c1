"""Finding, building and adapting Gymnasium environments. Imports no torch."""
