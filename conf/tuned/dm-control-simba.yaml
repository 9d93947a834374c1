# The authors' settings: one critic, so no clipped double Q.
match: {algo: [simba_v2], env: [dm_control/*]}
env: {action_repeat: 2}
algo: {gamma: 0.99, critics: 1}
