id: BitFlip-v0
kwargs:
  n_bits: 15              # length of the bit string, and the most steps in an episode
