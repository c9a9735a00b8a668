"""The pretrained text encoder: loaded from a folder, the Hugging Face cache or, once, the hub."""

import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from autotune.core.errors import AutotuneError, shorten
from autotune.core.values import digest_of
from autotune.questions.networks import INSTALL, load_network

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_VARIABLE = "AUTOTUNE_QUESTION_MODEL"

# No pickled weights and no code.
_FILES = ["config.json", "model.safetensors", "tokenizer*", "vocab.txt", "special_tokens_map.json"]
_BATCH = 64

log = logging.getLogger(__name__)


def chosen_model() -> str:
    return os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL


def _require_the_extra() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    if find_spec("transformers") is None:
        raise AutotuneError(f"questions need a text encoder; run {INSTALL}")


def local_folder(model: str) -> Path | None:
    """Where the model already is. Makes no network call."""
    _require_the_extra()
    from huggingface_hub import try_to_load_from_cache

    if os.path.isdir(folder := Path(model).expanduser()):  # noqa: PTH112 - Path raises on a very long name
        return folder.resolve()
    try:
        found = [try_to_load_from_cache(model, name) for name in ("model.safetensors", "tokenizer.json")]
    except ValueError:
        raise AutotuneError(
            f"{MODEL_VARIABLE} is {shorten(model)!r}, which is neither a folder nor a model's name"
        ) from None
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def download(model: str | None = None) -> Path:
    """The model's folder, fetched first if it is not on this machine."""
    model = model or chosen_model()
    if folder := local_folder(model):
        return folder
    from huggingface_hub import snapshot_download

    log.warning("downloading the text encoder %s; this happens once", model)
    try:
        return Path(snapshot_download(model, allow_patterns=_FILES))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        raise AutotuneError(
            f"the text encoder {model} is not on this machine and could not be downloaded "
            f"({type(error).__name__}). Ask once with network access, or copy the model here and set "
            f"{MODEL_VARIABLE} to its folder"
        ) from error


class Encoder:
    def __init__(self, model: str, home: Path) -> None:
        self.folder = folder = download(model)
        files = sorted(path for pattern in ("*.safetensors", *_FILES) for path in folder.glob(pattern))
        self.identity = [str(folder), *((path.stat().st_size, path.stat().st_mtime_ns) for path in files)]
        try:
            self._network = load_network(folder, home / "questions" / f"{digest_of(self.identity)}.onnx")
        except Exception as error:  # Each file format's reader raises its own kind.
            raise AutotuneError(
                f"cannot load a text encoder from {folder}: {shorten(str(error), 200)}. It needs "
                "config.json, model.safetensors and the tokenizer's files"
            ) from error
        # A word that the tokenizer keeps whole is no typo. Some tokenizers mark a word's start.
        self.dictionary = frozenset(
            word.lstrip("\u0120\u2581") for word in self._network.tokenizer.get_vocab()
        )

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """One unit vector for each text: the mean of its tokens."""
        # Texts of like length share a batch, so that little of it is padding.
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        batches = (
            [texts[at] for at in order[start : start + _BATCH]] for start in range(0, len(order), _BATCH)
        )
        sums = np.concatenate(list(map(self._network.summed_states, batches)))[np.argsort(order)]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)
