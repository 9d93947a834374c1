"""What watches a run: early stopping, trackers, and users' own callbacks."""
