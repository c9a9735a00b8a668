# The names that __init__.py loads on first use, for type checkers.
from autotune.api.best import best_config as best_config
from autotune.api.sweeping import sweep as sweep
from autotune.api.table_tuner import TableTuner as TableTuner
from autotune.api.tuner import Tuner as Tuner
from autotune.cluster.searcher import DualProcessSearcher as DualProcessSearcher
from autotune.cluster.trainable import trainable as trainable
from autotune.cluster.tune_space import param_space as param_space
from autotune.core.call import Call as Call
from autotune.core.decision import Decision as Decision
from autotune.core.errors import AutotuneError as AutotuneError
from autotune.core.errors import InputError as InputError
from autotune.space.space import Space as Space
from autotune.stats.objective import Objective as Objective
from autotune.tables.table import Table as Table
from autotune.workloads.functions import register as register

__version__: str
