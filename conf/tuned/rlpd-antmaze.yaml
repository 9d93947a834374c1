# The paper's recipe for sparse rewards: the ids that do not end in Dense.
match: {algo: [rlpd], env: ["AntMaze_*[!e]-v?", "AntMaze_*[!s]e-v?"]}
algo: {subset: 1, hidden: [256, 256, 256], entropy_in_target: false, reward_shift: -1.0}
