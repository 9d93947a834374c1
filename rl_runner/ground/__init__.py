"""What any layer may need of its process and machine. It knows nothing of RL."""
