"""`python -m tests.gpu [PYTEST OPTION]...` runs every test that touches a device, and fails if that is not a GPU.

The tests take whichever device pctl chooses, so `make test` runs the same bodies on a CPU.
"""

import os
import sys
from pathlib import Path

import pytest
import torch

SELECTED = [
    "tests/gpu",
    "tests/worker/models/test_training.py",
    "tests/worker/models/encoder/test_forward.py",
    "tests/worker/models/encoder/test_steps.py",
    "tests/worker/models/encoder/test_shared_backbone.py",
    "tests/worker/models/t5/test_network.py",
    "tests/worker/models/t5/test_steps.py",
]
WHOLE_COMMAND = [
    "tests/end_to_end/test_device.py",
    "tests/end_to_end/test_distill.py",
    "tests/end_to_end/test_train_and_score.py::test_train_score_evaluate_and_reuse[local]",
    "tests/end_to_end/test_papers.py::"
    "test_a_t5_is_trained_in_two_tasks_votes_with_an_encoder_and_survives_an_export[local]",
]
"""These need Python 3.15, as the command does. The others also run on 3.12, which many GPU images have."""

BIT_FOR_BIT = [
    "tests/worker/models/t5/test_steps.py::test_a_resumed_run_ends_as_an_unbroken_one",
    "tests/worker/models/t5/test_steps.py::test_a_rows_result_does_not_depend_on_its_batch_mates",
]
"""A GPU's sums come in no fixed order. This folder has the same tests, with a tolerance."""


def main():
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA device, so nothing was tested.")
    os.chdir(Path(__file__).parents[2])
    os.environ["HF_HUB_OFFLINE"] = "1"
    selected = SELECTED + WHOLE_COMMAND if sys.version_info >= (3, 15) else SELECTED
    if selected == SELECTED:
        print("The tests of the whole command are left out, because they need Python 3.15.")
    sys.exit(pytest.main([*selected, *(f"--deselect={test}" for test in BIT_FOR_BIT), *sys.argv[1:]]))


if __name__ == "__main__":
    main()
