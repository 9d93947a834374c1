match: {algo: [c51, rainbow, der], env: [CartPole-v1]}
algo: {value_range: [0.0, 100.0]}  # its discounted returns
