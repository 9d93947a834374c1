match: {algo: [dac], env: [Pendulum-v1]}
total_steps: 15_000
eval: {every: 1000}
