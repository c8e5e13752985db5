import itertools
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.augment import Paraphrase, paraphrase_params, translate_params, zero_shot_settings
from pctl.shared.records.member import MemberCard
from pctl.shared.records.schemas import ROWS_FILE, SCORES_FILE, SHARD, TRAINING
from pctl.worker.models.llm import endpoint
from pctl.worker.steps import paraphrase, translate, zero_shot
from tests.llm_stand_in import MODEL
from tests.steps import run_step


class Task:
    """Each call is an attempt that finds what the earlier ones kept, and gives the rows and the counts."""

    def __init__(self, folder):
        self.folder, self.kept, self.attempts = folder, folder / "kept", itertools.count()
        self.kept.mkdir()

    def paraphrase(self, llm, texts, copies=1):
        rows = [{"id": str(n), "text": t, "labels": ["Doubt"], "unknown": ["Smears"]} for n, t in enumerate(texts)]
        params = paraphrase_params(Paraphrase(copies=copies), persuasion_labels(), llm.model)
        return self._attempt(paraphrase, llm, params, pa.Table.from_pylist(rows, TRAINING), ROWS_FILE)

    def translate(self, llm, texts, name=MODEL):
        params = translate_params(name)
        return self._attempt(translate, llm, params, shard(texts), ROWS_FILE)

    def zero_shot(self, llm, texts):
        settings = zero_shot_settings(labels := persuasion_labels(), llm.model)
        card = MemberCard(kind="llm", labels=labels.names, settings=settings.model_dump())
        card.write(self.folder)
        return self._attempt(zero_shot, llm, {}, shard(texts), SCORES_FILE)

    def _attempt(self, step, llm, params, table, result):
        out = self.folder / str(next(self.attempts))
        out.mkdir()
        inputs = {"rows": self.folder / "in.parquet", "member": self.folder}
        pq.write_table(table, inputs["rows"])
        kept = {path.name: path for path in self.kept.iterdir()}
        report = run_step(step, params, inputs=inputs, out=out, llm=llm, checkpoints=kept, save_checkpoint=self._keep)
        self.report = report
        return pq.read_table(out / result).to_pylist(), report.counts

    def _keep(self, path):
        shutil.move(path, self.kept / path.name)


def shard(texts):
    rows = [{"id": str(n), "text": text, "status": "ok" if text else "empty"} for n, text in enumerate(texts)]
    return pa.Table.from_pylist(rows, SHARD)


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.001)
    return Task(tmp_path)
