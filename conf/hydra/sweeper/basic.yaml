# Runs every combination of the values given.
_target_: BasicSweeper
params: {}    # values to sweep over besides the command line's, such as {seed: "0,1,2"}
