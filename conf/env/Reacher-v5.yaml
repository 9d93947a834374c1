id: Reacher-v5
