"""Rebuilds the chooser's weights that ship with the package: python -m benchmarks.train_chooser"""

import json

from autotune.models.chooser import SHIPPED

from .quality.systems import chooser_without

if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(chooser_without(None).to_json()) + "\n", encoding="utf-8")
    print(f"wrote {SHIPPED}")
