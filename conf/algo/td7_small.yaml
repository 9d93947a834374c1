# TD7 with small networks, and an update for every step. More options: td7.yaml.
defaults:
  - td7
name: td7_small           # what tuned settings and reports call it
hidden: [96, 96]          # widths of the hidden layers
embedding: 96             # width of the state and state-action embeddings
batch_size: 128           # rows in each update
lr: 1.0e-3                # learning rate
warmup_steps: 5000        # steps of random actions at the start
