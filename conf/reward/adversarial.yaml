# A discriminator between demonstrations and replay replaces the reward (Kostrikov et al. 2019).
class: adversarial
hidden: [256, 256]        # widths of the discriminator's tanh layers
lr: 1.0e-3                # its learning rate
batch_size: ${algo.batch_size}  # rows from each side in its updates
gradient_penalty: 10.0    # weight of (|grad logit| - 1)^2 between the two sides
entropy_bonus: 0.0        # weight of the entropy of its predictions
form: logit               # the reward: logit is log D - log(1 - D); positive is -log(1 - D)
absorbing: true           # terminations lead to an absorbing state whose reward is learned
loss: cross_entropy       # or without_typo or original, from the ICLR 2019 reproducibility study
reduction: mean           # mean or sum over the batch
