import itertools
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.augment import Paraphrase, paraphrase_params, translate_params, zero_shot_card
from pctl.shared.tables.schemas import ROWS_FILE, SCORES_FILE, SHARD, TRAINING
from pctl.worker.models.llm import endpoint
from pctl.worker.steps import paraphrase, translate, zero_shot
from pctl.worker.work import Work
from tests.llm_stand_in import MODEL


class Task:
    """Each call is an attempt that finds what the earlier ones kept, and gives the rows and the counts."""

    def __init__(self, folder):
        self.folder, self.kept, self.attempts = folder, folder / "kept", itertools.count()
        self.kept.mkdir()
        self.prompts = {}

    def paraphrase(self, llm, texts, copies=1):
        rows = [{"id": str(n), "text": t, "labels": ["Doubt"], "unknown": ["Smears"]} for n, t in enumerate(texts)]
        params = paraphrase_params(Paraphrase(copies=copies), persuasion_labels(), llm.model)
        params["prompts"] |= self.prompts
        return self._attempt(paraphrase, llm, params, pa.Table.from_pylist(rows, TRAINING), ROWS_FILE)

    def translate(self, llm, texts, name=MODEL):
        params = translate_params(name)
        params["prompts"] |= self.prompts
        return self._attempt(translate, llm, params, shard(texts), ROWS_FILE)

    def zero_shot(self, llm, texts):
        card = zero_shot_card(persuasion_labels(), llm.model)
        card.settings["prompts"] |= self.prompts
        card.write(self.folder)
        return self._attempt(zero_shot, llm, {}, shard(texts), SCORES_FILE)

    def _attempt(self, step, llm, params, table, result):
        out = self.folder / str(next(self.attempts))
        out.mkdir()
        inputs = {"rows": self.folder / "in.parquet", "member": self.folder}
        pq.write_table(table, inputs["rows"])
        kept = {path.name: path for path in self.kept.iterdir()}
        report = step.run(
            Work(params=params, inputs=inputs, out=out, llm=llm, checkpoints=kept, save_checkpoint=self._keep)
        )
        return pq.read_table(out / result).to_pylist(), report["counts"]

    def _keep(self, path):
        shutil.move(path, self.kept / path.name)


def shard(texts):
    rows = [{"id": str(n), "text": text, "status": "ok" if text else "empty"} for n, text in enumerate(texts)]
    return pa.Table.from_pylist(rows, SHARD)


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.001)
    return Task(tmp_path)
