"""Networks, optimisers, and everything that exists for speed."""
