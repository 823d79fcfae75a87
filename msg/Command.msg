# Where the route lies 20 m ahead: more than 2 m to the left, to the right, or neither.
uint8 LEFT=0
uint8 FORWARD=1
uint8 RIGHT=2
uint8 UNKNOWN=3

# As an input: end the override, and follow the route again.
uint8 FOLLOW_ROUTE=255

uint8 value 255
