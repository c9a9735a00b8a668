"""Search spaces: knobs, their conditions, expressions and the constraint solver."""
