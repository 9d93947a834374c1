"""Reading and writing demonstration files. Imports no torch."""
