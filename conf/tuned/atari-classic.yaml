# These ids have no sticky actions.
match: {algo: ["*"], env: ["*NoFrameskip-v4"]}
env: {atari: classic}
