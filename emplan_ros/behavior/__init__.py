"""DriveMLM: a multimodal language model that picks a path state and a speed state."""
