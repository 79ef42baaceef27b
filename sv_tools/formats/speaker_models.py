"""Neural speaker models in ONNX files: finding one, on disk or on the Hugging Face hub, and running it."""

import hashlib
import importlib
import os
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sv_tools.arrays import Array
from sv_tools.errors import InputError, some

_HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
# Where a repository's file is known, it is fetched without a listing.
_HUB_FILES = {"Wespeaker/wespeaker-voxceleb-resnet34-LM": "voxceleb_resnet34_LM.onnx"}
# WeSpeaker's own file names, and the tensor that its exporter adds to every model.
_WESPEAKER_NAME, _WESPEAKER_TENSOR = r"(?i)wespeaker|^(vox|cn)celeb_", b"mean_vec"
_WANTED = "Give an ONNX speaker model that takes filter banks (batch, frames, bands) to one vector each."


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f'Neural models need {name}. In the sv-tools folder, run: pip install ".[neural]"'
        ) from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300]


def _only_model(folder: Path, name: str) -> Path:
    found = sorted(path for path in folder.rglob("*.onnx") if path.is_file())
    if not found:
        raise InputError(f"The model '{name}' holds no .onnx file. {_WANTED}")
    if len(found) > 1:
        raise InputError(f"The model '{name}' holds several .onnx files: {some(found)}. Give one of them.")
    return found[0]


def _from_hub(name: str) -> Path:
    """The cache comes first, so that jobs need no network and a model stays the same between runs."""
    hub = _library("huggingface_hub")

    def fetch(*, cached: bool) -> Path:
        if name in _HUB_FILES:
            return Path(hub.hf_hub_download(name, _HUB_FILES[name], local_files_only=cached))
        folder = hub.snapshot_download(name, allow_patterns="*.onnx", local_files_only=cached)
        return _only_model(Path(folder), name)

    try:
        return fetch(cached=True)
    except OSError, ValueError, InputError:
        pass
    try:
        return fetch(cached=False)
    except InputError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise InputError(
            f"The model '{name}' is no file or folder, and could not be fetched from Hugging Face "
            f"({_first_line(error.__cause__ or error)}). Check the name and the network, or download its "
            ".onnx file elsewhere and give that: --model=FILE (in a recipe, "
            "--set extract-embeddings.model=FILE)."
        ) from error


def find_model(name: str) -> Path:
    """The ONNX file that a file's path, a folder's path or a Hugging Face name stands for."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if name and path.is_dir():
        return _only_model(path, name)
    if path.is_file():
        return path
    if re.fullmatch(_HUB_NAME, name) and path.suffix != ".onnx":
        return _from_hub(name)
    raise InputError(
        f"The model '{name}' does not exist. Give an .onnx file, a folder with one, or a Hugging Face name "
        "(OWNER/NAME)."
    )


class SpeakerModel:
    """A network, with the features that it was trained on."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self.content, self._threads = path, path.read_bytes(), threads
        self.sha256 = hashlib.sha256(self.content).hexdigest()

    @cached_property
    def _session(self) -> Any:
        runtime = _library("onnxruntime")
        runtime.disable_telemetry_events()
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = self._threads
        settings.add_session_config_entry("session.force_spinning_stop", "1")  # idle between runs
        settings.log_severity_level = 4  # its errors are raised too
        try:
            # From the bytes that were hashed, so that no other file can hold weights.
            session = runtime.InferenceSession(self.content, settings, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no narrower class in common
            raise InputError(
                f"{self.path} is not a whole ONNX model in one file ({_first_line(error)}). {_WANTED}"
            ) from error
        match [given.shape for given in session.get_inputs()]:
            case [[_, str() | None, int()]]:
                return session
            case shapes:
                raise InputError(f"{self.path} takes inputs of the shapes {shapes}. {_WANTED}")

    @property
    def _metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)

    @property
    def bands(self) -> int:
        return int(self._session.get_inputs()[0].shape[2])

    @property
    def rate(self) -> int:
        stated = self._metadata.get("sample_rate", "16000")
        if stated not in ("8000", "16000"):
            raise InputError(f"{self.path} is for audio at {stated} Hz. Give a model for 8000 or 16000 Hz.")
        return int(stated)

    @property
    def window(self) -> str:
        """ONNX files do not state it. WeSpeaker trains with Hamming's, and others with Kaldi's default."""
        is_wespeaker = re.search(_WESPEAKER_NAME, self.path.name) or _WESPEAKER_TENSOR in self.content
        return "hamming" if is_wespeaker else "povey"

    def embed(self, features: Array) -> Array:
        """(dimension,), from frames × bands. Of several outputs, the embedding is the last."""
        session = self._session
        try:
            output = session.run(None, {session.get_inputs()[0].name: features[None]})[-1]
        except Exception as error:
            raise InputError(
                f"{self.path} fails on {len(features)} frames ({_first_line(error)}). {_WANTED}"
            ) from error
        vector: Array = np.squeeze(output)
        if vector.ndim != 1 or vector.dtype.kind != "f":
            raise InputError(f"{self.path} gives an output of the shape {np.shape(output)}. {_WANTED}")
        if not np.isfinite(vector).all():
            raise InputError(f"{self.path} gives NaN or infinite values, so it is damaged. Copy it again.")
        return vector


@lru_cache(4)
def _read_once(path: Path, threads: int, stamp: tuple[int, ...]) -> SpeakerModel:
    return SpeakerModel(path, threads)


def read_model(path: Path, threads: int) -> SpeakerModel:
    """Preparing a network takes as long as running it on a side, so it is kept until its file changes."""
    status = path.stat()
    return _read_once(path, threads, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
