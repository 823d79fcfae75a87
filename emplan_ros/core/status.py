"""How a node is doing."""

OK, WARN, ERROR = range(3)  # as in diagnostic_msgs/DiagnosticStatus
