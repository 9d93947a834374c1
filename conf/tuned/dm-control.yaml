# From pixels, as in Yarats et al. (2022). From states, each algorithm's own settings are the published ones.
match: {algo: ["*"], env: [dm_control/*], env.pixels: [true]}
env: {frame_stack: 3, action_repeat: 2}
