"""A closed-loop simulator: towns, traffic, an expert, cameras and the driving score."""
