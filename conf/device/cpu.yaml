# The CPU, even where there is a GPU.
name: cpu
