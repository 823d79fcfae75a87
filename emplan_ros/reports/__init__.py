"""Pictures, video and HTML."""
