# The names that __init__.py loads on first use, for type checkers.
from autotune.api.sweeping import sweep as sweep
from autotune.api.tuner import Tuner as Tuner
from autotune.cluster.searcher import DualProcessSearcher as DualProcessSearcher
from autotune.cluster.trainable import trainable as trainable
from autotune.cluster.tune_space import param_space as param_space
from autotune.core.call import Call as Call
from autotune.core.decision import Decision as Decision
from autotune.core.errors import AutotuneError as AutotuneError
from autotune.core.errors import InputError as InputError
from autotune.core.objective import Objective as Objective
from autotune.core.space import Space as Space
from autotune.formats.dispatch.table import Table as Table
from autotune.jobs.best import best_config as best_config
from autotune.search.inputs.table_tuner import TableTuner as TableTuner
from autotune.workloads.functions import register as register

__version__: str
