"""Camera images of the simulated world, painted from flat faces with OpenCV."""
