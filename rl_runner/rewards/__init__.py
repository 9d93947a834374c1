"""Where the reward that an algorithm learns from comes from."""
