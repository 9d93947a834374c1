# @package _global_
# MinAtar's encoder (Young and Tian 2019), for small grids.
network:
  class: auto
  name: minatar
  convolutions: [[16, 3, 1]]
env:
  channels: last
