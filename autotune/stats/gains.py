"""How large a gain must be to count.

A gain is a difference of losses, and a loss is the logarithm of a metric. So 0.03 is about 3%.
"""

import math

# A smaller gain is within what code layout and memory placement change between two runs of anything.
LEAST_REAL = math.log(1.01)
# A smaller gain is not worth more runs to find or to rule out.
WORTH_RUNS = math.log(1.03)
# A gain of this size matters to the user. While noise could hide one, there is no saying "no difference".
MATTERS = math.log(1.10)
