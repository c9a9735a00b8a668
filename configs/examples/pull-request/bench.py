"""Stands for your benchmark. It counts the different values in a list, and times only that."""

import random
import sys
import time


def count_different(values):
    seen = set()
    for value in values:
        if value not in seen:
            seen.add(value)
    return len(seen)


values = random.Random(0).choices(range(100), k=int(sys.argv[1]))
start = time.perf_counter()
count = count_different(values)
print(f"{count} different values in {1000 * (time.perf_counter() - start):.3f} ms")
