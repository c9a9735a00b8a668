"""Runs the first layers of a pretrained encoder, and sums its states over each text's tokens.

Importing torch and transformers would be most of the wait for `ask`. So they load a model only once, to
export it, and ONNX Runtime runs it from then on.
"""

import contextlib
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from autotune.core.errors import shorten
from autotune.store.files import replacing

INSTALL = "pip install '.[questions]' in autotune's source folder"
_MOST_TOKENS = 96
_PROBES = ["would the graphics card speed this up?", "next", "is it faster with more threads, or is it not"]

log = logging.getLogger(__name__)


class TorchNetwork:
    """Any encoder that transformers knows."""

    def __init__(self, folder: Path) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.AutoConfig.from_pretrained(folder, local_files_only=True)
        # The middle layer tells how a question is put as well as the last does, for half the work.
        config.num_hidden_layers = (config.num_hidden_layers + 1) // 2

        class Summing(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.model = transformers.AutoModel.from_pretrained(
                    folder, config=config, local_files_only=True, use_safetensors=True
                ).float()

            def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
                states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
                return (states * mask[..., None]).sum(dim=1)

        self._module = Summing().eval()
        loaded = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self.tokenizer = loaded.backend_tokenizer
        self.tokenizer.enable_truncation(_MOST_TOKENS)
        self.tokenizer.enable_padding(pad_id=loaded.pad_token_id or 0)

    def summed_states(self, texts: list[str]) -> np.ndarray:
        import torch

        with torch.inference_mode():
            return self._module(*map(torch.from_numpy, _tokens(self.tokenizer, texts).values())).numpy()

    def export(self, file: Path) -> None:
        """One ONNX file, with the tokenizer in its metadata. Raises if it does not give what torch does."""
        _import_onnxruntime()
        import torch

        example = tuple(map(torch.from_numpy, _tokens(self.tokenizer, _PROBES[:2]).values()))
        any_size = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        # The exporter reports on every optional package and step.
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                self._module,
                example,
                input_names=["ids", "mask"],
                dynamic_shapes=(any_size, any_size),
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        program.model.metadata_props["tokenizer"] = self.tokenizer.to_str()
        program.save(file, external_data=False)
        exported = OnnxNetwork(file)
        for texts in (_PROBES, _PROBES[:1]):
            wanted = self.summed_states(texts)
            if not np.linalg.norm(exported.summed_states(texts) - wanted) < 1e-3 * np.linalg.norm(wanted):
                raise ValueError("the exported model gives other vectors")


class OnnxNetwork:
    def __init__(self, file: Path) -> None:
        from tokenizers import Tokenizer

        onnxruntime = _import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Idle threads would spin on cores that a sweep may be timing.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads = min(os.cpu_count() or 1, 4)
        self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_str(self._session.get_modelmeta().custom_metadata_map["tokenizer"])

    def summed_states(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self._session.run(None, _tokens(self.tokenizer, texts))[0])


def _import_onnxruntime() -> Any:
    # Its builds send telemetry to their maker unless this is set before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _tokens(tokenizer: Any, texts: list[str]) -> dict[str, np.ndarray]:
    encodings = tokenizer.encode_batch(texts)
    return {
        "ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
    }


def load_network(folder: Path, exported: Path) -> OnnxNetwork | TorchNetwork:
    """From `exported`, which is written first if it is missing or damaged."""
    # Neither library's errors share a base class.
    with contextlib.suppress(Exception):
        return OnnxNetwork(exported)
    network = TorchNetwork(folder)
    try:
        with replacing(exported) as temporary:
            network.export(temporary)
    except Exception as error:
        cause = f"run {INSTALL}" if isinstance(error, ImportError) else shorten(str(error))
        log.warning("`ask` will start slowly, as the text encoder cannot run on ONNX Runtime: %s", cause)
        return network
    return OnnxNetwork(exported)
