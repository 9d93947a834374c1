match: {algo: [drq_v2], env: [dm_control/walker-*]}
algo: {batch_size: 512}
buffer:
  uniform: {n_step: 1}
