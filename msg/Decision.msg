# What a behaviour layer wants. Send it at least once a second; docs/decisions.md says what the planner makes of it.
# The stamp is that of the images that it was made from, on the cameras' clock. The frame is not used.
std_msgs/Header header

uint8 FOLLOW=0        # stay in the lane, and take the route's turns
uint8 LEFT_CHANGE=1   # move one lane over from the car's, and stay there
uint8 RIGHT_CHANGE=2
uint8 LEFT_BORROW=3   # be in the lane beside the route's for as long as this is said, then return
uint8 RIGHT_BORROW=4
uint8 path

uint8 KEEP=0
uint8 ACCELERATE=1
uint8 DECELERATE=2
uint8 STOP=3
uint8 speed
