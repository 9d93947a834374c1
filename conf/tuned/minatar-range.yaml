# Its rewards are not clipped, and its episodes long.
match: {algo: [c51, rainbow, der], env: [MinAtar/*]}
algo: {value_range: [-100.0, 100.0]}
