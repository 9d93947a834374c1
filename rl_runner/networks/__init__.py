"""The bodies that algorithms build their actors and critics from."""
