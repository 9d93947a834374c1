"""What algorithms, buffers, rewards and networks have in common."""
