# The paper scales rewards on these tasks alone.
match: {algo: [iql], env: [Hopper-v4, Hopper-v5, HalfCheetah-v4, HalfCheetah-v5, Walker2d-v4, Walker2d-v5]}
algo: {return_span: 1000.0}
