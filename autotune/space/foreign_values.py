"""Other tools' values as those of knobs."""

import math
from typing import Any


def knob_value(value: Any) -> Any:
    """A knob's numbers are finite, so an infinity or a NaN stands as text. Any other value is as it was."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
