"""The one training loop and the parts it drives."""
