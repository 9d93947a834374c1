match: {algo: ["*"], env: [MinAtar/*]}
env: {channels: last}
eval: {every: 25_000, episodes: 30}
