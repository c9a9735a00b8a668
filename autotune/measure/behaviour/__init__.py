"""How a command behaves: watching a run, and holding it to the runs of the default."""
