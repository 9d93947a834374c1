# SAC with truncated quantile critics.
defaults: [sac]
class: quantile_sac:QuantileSAC
name: quantile_sac
quantiles: 25             # outputs of each critic
dropped: 2                # the target's pool loses this many of its largest for each critic
