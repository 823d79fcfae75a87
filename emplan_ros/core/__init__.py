"""The types that every other part shares."""
