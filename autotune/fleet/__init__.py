"""Places single runs of jobs on the nodes that suit them."""
