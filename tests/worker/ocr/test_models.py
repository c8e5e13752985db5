import pytest

from pctl.shared.errors import InputError
from pctl.worker.ocr.models import Network, find_models
from pctl.worker.ocr.reader import Reader
from tests.pictures import meme

DETECTION, RECOGNITION, _ = find_models(None)


@pytest.fixture(scope="module")
def files():
    """The recognition model without its dictionary is made by renaming that entry of its metadata."""
    return {
        "detection": DETECTION.read_bytes(),
        "recognition": RECOGNITION.read_bytes(),
        "bare recognition": RECOGNITION.read_bytes().replace(b"character", b"something"),
        "dictionary": Network(RECOGNITION, 1).characters.encode(),
        "short dictionary": b"a\nb\n",
        "page": b"<html>Not found</html>",
    }


@pytest.mark.parametrize(("letters", "text"), [("ДОМ", "ДОМ 2027"), ("אבג", "2027 גבא")])
def test_a_folder_s_model_and_dictionary_are_used(tmp_path, files, letters, text):
    (tmp_path / "other_rec.onnx").write_bytes(files["bare recognition"])
    dictionary = files["dictionary"].decode().translate(str.maketrans("WAR", letters))
    (tmp_path / "dict.txt").write_text(dictionary, "utf-8-sig", newline="\r\n")
    assert next(Reader(tmp_path).read_all([meme("WAR 2027")])).text == text


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "holds no OCR model"),
        ({"a_rec.onnx": "page", "b_rec.onnx": "page"}, "both a_rec.onnx and b_rec.onnx"),
        ({"det.onnx": "page"}, "not a PaddleOCR model"),
        ({"det.onnx": "recognition"}, "not a text detection model"),
        ({"rec.onnx": "detection"}, "not a text recognition model"),
        ({"rec.onnx": "bare recognition"}, "has no dictionary"),
        ({"rec.onnx": "bare recognition", "dict.txt": "short dictionary"}, "its dictionary has 2"),
    ],
)
def test_a_bad_folder_is_refused_with_its_fault(tmp_path, files, contents, message):
    for name, content in contents.items():
        (tmp_path / name).write_bytes(files[content])
    with pytest.raises(InputError, match=message):
        Reader(tmp_path)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        Reader(tmp_path / "missing")
