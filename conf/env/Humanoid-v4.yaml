id: Humanoid-v4
