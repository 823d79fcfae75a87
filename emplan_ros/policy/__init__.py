"""The EMPlan network: an observation in, scored candidates out."""
