match: {algo: [drq_v2], env: [dm_control/quadruped-run-v0]}
buffer:
  uniform: {capacity: 100_000}
  prioritized: {capacity: 100_000}
