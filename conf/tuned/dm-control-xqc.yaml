# An episode has 500 decisions.
match: {algo: [xqc], env: [dm_control/*]}
env: {action_repeat: 2}
algo: {gamma: 0.99}
