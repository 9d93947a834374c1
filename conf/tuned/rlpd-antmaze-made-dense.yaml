match: {algo: [rlpd], env: ["AntMaze_*[!e]-v?", "AntMaze_*[!s]e-v?"], env.kwargs.reward_type: dense}
algo: {reward_shift: 0.0}
