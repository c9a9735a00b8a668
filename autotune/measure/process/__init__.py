"""The processes that trials run in: starting, pinning, watching and ending them."""
