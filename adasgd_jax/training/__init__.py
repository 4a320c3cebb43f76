"""What surrounds an optimizer: the training step, and reading or restoring a state."""
