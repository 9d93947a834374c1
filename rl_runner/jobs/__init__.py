"""Planning runs and launching them, here or on a cluster."""
