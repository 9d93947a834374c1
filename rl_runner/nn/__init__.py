"""The networks that algorithms build from, with their heads, optimisers and targets."""
