# One reason for a stop. docs/ros.md lists the codes.
string code    # such as "stale"; compare this, and not the text
string source  # a topic, or a part of the planner
string text    # the cause and the cure, for people
