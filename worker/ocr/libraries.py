"""Imports OpenCV and OpenVINO so that they leave no trace. Import them from here.

Unless told not to, OpenVINO reports its import to Intel and writes to the home folder. OpenCV adds to the library path
that child processes inherit.
"""

import os

__all__ = ["cv2", "openvino"]

_before = {name: os.environ.get(name) for name in ("OPENVINO_TELEMETRY_OPTOUT", "LD_LIBRARY_PATH")}
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
try:
    import cv2
    import openvino  # type: ignore[import-untyped]
finally:
    for _name, _value in _before.items():
        if _value is None:
            os.environ.pop(_name, None)
        else:
            os.environ[_name] = _value
