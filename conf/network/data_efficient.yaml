# Data-efficient Rainbow's encoder (van Hasselt et al. 2019).
class: auto
name: data_efficient
convolutions: [[32, 5, 5], [64, 5, 5]]
