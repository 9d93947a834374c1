id: Hopper-v4
