"""A workload with its inputs, its stored runs and its verdicts."""
