"""Limits on what is read from users. Each is far above real use; docs/limits.md lists them."""

MOST_SPEC_BYTES = 1 << 20
MOST_KNOBS = 256
MOST_VALUES_PER_KNOB = 100_000
# A sweep prepares a job for each distinct input before its first run, at about a millisecond each.
MOST_INPUTS = 4_096
MOST_INPUT_ROWS = 100_000
MOST_RESOURCE = 1_000_000
MOST_NESTING = 64
MOST_EXPRESSION_CHARACTERS = 2_000
MOST_INTEGER_BITS = 4_096
MOST_SOURCE_BYTES = 256 << 20
MOST_FILE_BYTES = 1 << 30
MOST_UNPACKED_BYTES = 1 << 30
MOST_ROWS = 5_000_000
MOST_COLUMNS = 2_048
MOST_CELLS = 100_000_000
MOST_LINE_CHARACTERS = 16 << 20
