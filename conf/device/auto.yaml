# CUDA if present, else the CPU.
name: auto
