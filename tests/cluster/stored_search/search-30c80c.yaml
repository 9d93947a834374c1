complete: true
best:
  trial: 2
  score: -1322.271191578674
  overrides:
  - algo.lr=0.007609292035030056
  - algo.gamma=0.99
  - buffer.n_step=1
  runs:
  - outputs/Pendulum-v1/td3-batch_size=8-hidden=8-lr=0.007609292035030056-906dd6/seed_0
  error: null
trials:
- trial: 0
  score: -1785.8585387275189
  overrides:
  - algo.lr=0.0012520653814999472
  - algo.gamma=0.9
  - buffer.n_step=2
  runs:
  - outputs/Pendulum-v1/td3-batch_size=8-gamma=0.9-hidden=8-lr=0.0012520653814999472-f7b5e2/seed_0
  error: null
- trial: 1
  score: -1815.865551814475
  overrides:
  - algo.lr=0.0007035737028722148
  - algo.gamma=0.9
  - buffer.n_step=3
  runs:
  - outputs/Pendulum-v1/td3-batch_size=8-gamma=0.9-hidden=8-lr=0.0007035737028722148-c479c2/seed_0
  error: null
- trial: 2
  score: -1322.271191578674
  overrides:
  - algo.lr=0.007609292035030056
  - algo.gamma=0.99
  - buffer.n_step=1
  runs:
  - outputs/Pendulum-v1/td3-batch_size=8-hidden=8-lr=0.007609292035030056-906dd6/seed_0
  error: null
- trial: 3
  score: -1477.4512969538748
  overrides:
  - algo.lr=0.007232371232294039
  - algo.gamma=0.9
  - buffer.n_step=1
  runs:
  - outputs/Pendulum-v1/td3-batch_size=8-gamma=0.9-hidden=8-lr=0.007232371232294039-015152/seed_0
  error: null
