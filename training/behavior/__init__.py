"""Training and evaluating the behaviour model."""
