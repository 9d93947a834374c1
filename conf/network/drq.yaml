# DrQ-v2's encoder (Yarats et al. 2022).
class: auto
name: drq
convolutions: [[32, 3, 2], [32, 3, 1], [32, 3, 1], [32, 3, 1]]
