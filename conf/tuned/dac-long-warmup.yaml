# The paper's longer warm-up for these tasks.
match: {algo: [dac], env: [HalfCheetah-v4, HalfCheetah-v5, Ant-v4, Ant-v5]}
algo: {warmup_steps: 10_000}
