"""Training and evaluation of the policy."""
