# The paper's recipe for sparse rewards.
match: {algo: [rlpd], env: ["AdroitHand*Sparse-v?"]}
algo: {hidden: [256, 256, 256], entropy_in_target: false}
