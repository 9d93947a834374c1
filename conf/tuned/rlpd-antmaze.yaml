# The paper's recipe for sparse rewards.
match: {algo: [rlpd], env: [AntMaze_*Maze-v?, AntMaze_Open-v?, AntMaze_Medium-v?, AntMaze_Large-v?, AntMaze_*_G-v?, AntMaze_*_GR-v?]}
algo: {subset: 1, hidden: [256, 256, 256], entropy_in_target: false, reward_shift: -1.0}
