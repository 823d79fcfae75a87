"""Closed-loop driving in the simulator, for `emplan drive` and the simulator node."""
