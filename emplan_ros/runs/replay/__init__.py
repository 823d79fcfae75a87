"""The planner over a bag, held against where the car then drove."""
