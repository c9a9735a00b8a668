"""What `learn` leaves in the store: the calibration of System 1's confidence, and the step model."""

import logging
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from autotune.models.calibration import Calibration
from autotune.models.history import stamp
from autotune.models.step_model import StepModel
from autotune.store.files import NewerFormatError, StoreError
from autotune.store.store import Store

log = logging.getLogger(__name__)
_DOCUMENT = ("models", "current")


@dataclass(frozen=True)
class Learned:
    calibration: Calibration = field(default_factory=Calibration)
    step_model: StepModel = field(default_factory=StepModel)

    def save(self, store: Store) -> None:
        content = {"calibration": asdict(self.calibration), "step_model": self.step_model.to_json()}
        store.save_document(*_DOCUMENT, content)


def load_learned(store: Store) -> Learned:
    return _load(store.home, stamp(store.document_path(*_DOCUMENT)))


@lru_cache(maxsize=4)
def _load(home: Path, _written: object) -> Learned:
    try:
        if (saved := Store(home).document(*_DOCUMENT)) is not None:
            return Learned(Calibration(**saved["calibration"]), StepModel.from_json(saved["step_model"]))
    except NewerFormatError:
        raise
    except (StoreError, KeyError, TypeError, ValueError) as error:
        log.warning("the learned model is damaged and is not used (%s); run `autotune learn`", error)
    return Learned()
