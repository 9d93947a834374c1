# The sticky protocol of Machado et al. (2018), in Dopamine's form.
match: {algo: ["*"], env: [ALE/*, "*NoFrameskip-v?"]}
total_steps: 50_000_000
env: {atari: sticky, frame_stack: 4, action_repeat: 4, vector: copies}  # which resume exactly, unlike ale-py's batch
eval: {every: 250_000, epsilon: 0.001, max_steps: 27_000}
algo: {reward_clip: 1.0}
