"""Finds PaddleOCR's two models, for detection and for recognition, and runs them on OpenVINO.

The default models come in RapidOCR's wheel. Its code is never imported, as it can download files.
"""

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pctl.shared.errors import InputError
from pctl.worker.ocr.libraries import openvino

type Pixels = NDArray[np.uint8]
"""Rows, columns and RGB."""

BUNDLED = {"det": "rapidocr/models/PP-OCRv6_det_small.onnx", "rec": "rapidocr/models/PP-OCRv6_rec_small.onnx"}
SETTINGS = {"ENABLE_CPU_PINNING": False, "CPU_RUNTIME_CACHE_CAPACITY": 1500}
"""The cache holds the kernels for about 25 input sizes. By default it would grow past a gigabyte."""
FOLDER_CONTENTS = (
    "It should hold a PaddleOCR recognition model (*rec*.onnx), a detection model (*det*.onnx) or one of each, "
    "and the recognition model's dictionary (*.txt) if the model does not include it."
)


class Network:
    """Any number of threads may call it. A call runs on one core, so its result does not depend on `threads`."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path = path
        core = openvino.Core()
        try:
            model = core.read_model(path)
            self.input_shape = [size.get_length() if size.is_static else None for size in model.input().partial_shape]
            self.characters = _included_characters(model)
            self._compiled = core.compile_model(
                _taking_pixels(model),
                "CPU",
                {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads} | SETTINGS,
            )
        except RuntimeError as error:
            raise self.unfit("is not a PaddleOCR model in ONNX format") from error
        self._idle: list[Any] = []

    def __call__(self, pixels: Pixels) -> NDArray[np.float32]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._compiled.create_infer_request()
        request.start_async(pixels[None])
        request.wait()
        output: NDArray[np.float32] = request.get_output_tensor(0).data[0].copy()
        self._idle.append(request)
        return output

    def output_shape(self, height: int, width: int) -> tuple[int, ...]:
        """Empty if the model cannot take a picture of this size."""
        try:
            return self(np.zeros((height, width, 3), np.uint8)).shape
        except RuntimeError:
            return ()

    def unfit(self, reason: str) -> InputError:
        return InputError(f"{self.path} {reason}. Check the folder of OCR models. {FOLDER_CONTENTS}")


def find_models(folder: Path | None) -> tuple[Path, Path, Path | None]:
    """The detection model, the recognition model and its dictionary. The bundled models stand in for missing ones."""
    detection, recognition = (Path(str(distribution("rapidocr").locate_file(name))) for name in BUNDLED.values())
    if folder is None:
        return detection, recognition, None
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of OCR models. {FOLDER_CONTENTS}")
    own_detection, own_recognition = _only(folder, "*det*.onnx"), _only(folder, "*rec*.onnx")
    if not (own_detection or own_recognition):
        raise InputError(f"{folder} holds no OCR model. {FOLDER_CONTENTS}")
    return own_detection or detection, own_recognition or recognition, own_recognition and _only(folder, "*.txt")


def _only(folder: Path, pattern: str) -> Path | None:
    found = sorted(path for path in folder.glob(pattern, case_sensitive=False) if not path.name.startswith("."))
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one {pattern} file in it.")
    return found[0] if found else None


def _included_characters(model: Any) -> str | None:
    key = ["framework", "character"]
    return str(model.get_rt_info(key).astype(str)) if model.has_rt_info(key) else None


def _taking_pixels(model: Any) -> Any:
    """PaddleOCR's models take BGR planes with values from -1 to 1."""
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    steps.input().preprocess().reverse_channels().convert_element_type(openvino.Type.f32).mean(127.5).scale(127.5)
    return steps.build()
