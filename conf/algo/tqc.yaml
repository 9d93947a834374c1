# Truncated quantile critics (Kuznetsov et al. 2020), at sb3-contrib's size. More options: sac.yaml.
defaults:
  - sac
class: tqc
warmup_steps: 10_000      # steps of random actions at the start
quantiles: 25             # outputs of each critic
dropped: 2                # the target's pool loses this many of its largest for each critic
