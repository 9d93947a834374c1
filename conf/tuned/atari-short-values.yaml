# The long runs' schedules would leave most actions random. These are Dopamine's for DrQ under this protocol.
match: {algo: [dqn, dqfd, c51, qr_dqn, munchausen_dqn, rainbow], env: [ALE/*, "*NoFrameskip-v?"], env.atari: [100k]}
algo:
  warmup_steps: 1600
  updates_per_step: 1.0
  exploration: {decay_steps: 6600}  # 5,000 after the warm-up
buffer:
  prioritized: {beta_steps: 100_000}
