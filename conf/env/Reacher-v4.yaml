id: Reacher-v4
