"""From candidates to a plan that can be driven."""
