# Random network distillation (Burda et al. 2019): adds a bonus for unfamiliar observations.
class: rnd
hidden: [64, 64]          # widths of the hidden layers of the predictor and its random target
features: 32              # outputs of both
lr: 1.0e-3                # the predictor's learning rate
scale: 1.0                # multiplies the bonus, after division by its running standard deviation
clip: null                # caps the bonus before it is scaled
