# A tenth of the run, as the authors have it.
match: {algo: [pqn], env: [ALE/*, "*NoFrameskip-v?"], env.atari: [100k]}
algo:
  exploration: {decay_steps: 10_000}
