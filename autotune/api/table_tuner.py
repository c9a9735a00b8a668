"""The public TableTuner, which also fits the dispatch table."""

from autotune.search.inputs import table_tuner
from autotune.tables.fit import fit_table
from autotune.tables.table import MOST_CONFIGS, Table


class TableTuner(table_tuner.TableTuner):
    """Picks both the input and the configuration to run next; what it learns on one input serves the others.

    Each of the `inputs` is a dict, with an optional "weight". `constraints` and a knob's `when` may read the
    inputs. With `one_config`, it seeks one setting for them all, by geometric mean or by `worst_case`. With a
    `workload` name, results are stored, and earlier ones count as measured.

    A `proxy` gives the inputs of a cheap stand-in for a single, costly input. `ask` then picks either, and
    `agreement` says how well they agree. `best` and `table` are for the real input alone.
    """

    def table(self, most_configs: int = MOST_CONFIGS, *, forecast: bool = True) -> Table:
        """Fits a dispatch table to the runs so far."""
        return fit_table(self, most_configs, forecast=forecast)
