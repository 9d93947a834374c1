"""Tables and figures from results folders. Imports no torch."""
