# The paper scales rewards on these tasks alone.
match: {algo: [iql], env: [Hopper-v?, HalfCheetah-v?, Walker2d-v?]}
algo: {return_span: 1000.0}
