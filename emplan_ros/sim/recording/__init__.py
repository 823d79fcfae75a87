"""Turning drives into samples, labelled by the expert."""
