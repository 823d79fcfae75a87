"""How a behaviour layer's decisions bear on the plan."""
