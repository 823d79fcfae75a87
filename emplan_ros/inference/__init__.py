"""The tuned paths that run a policy on a CPU or a GPU."""
