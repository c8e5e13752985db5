import hashlib
import json
import shutil
from collections import Counter

import pyarrow as pa
import pytest

from pctl.scheduler.outputs import tables
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.members import member_groups
from pctl.scheduler.plans.training import TrainRequest, plan_training
from pctl.scheduler.plans.training_data import DataFiles
from pctl.shared import steps
from pctl.shared.datasets.held_out import fingerprint, without
from pctl.shared.datasets.written import written_corpus
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet, persuasion_labels
from pctl.shared.records.files import Stored
from pctl.shared.records.model import LEAK_NOTE, Member, Model
from pctl.shared.records.schemas import TRAINING
from pctl.shared.settings import Settings
from pctl.shared.store import open_store
from pctl.shared.tables.columns import Columns
from tests.tiny_t5 import tiny_t5

LLM = {"PCTL_LLM_URL": "http://127.0.0.1:1/v1", "PCTL_LLM_MODEL": "chat", "PCTL_LLM_KEY": "sk-secret-key"}
TRAIN = [{"text": f"training text {number}", "labels": ["Doubt"] * (number < 2)} for number in range(30)]
DEV = [{"text": f"Dev text {number}!", "labels": []} for number in range(3)]
DEV_AGAIN = [{"text": "DEV  TEXT 1", "labels": ["Smears"]}]


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "store"))


@pytest.fixture
def plan(tmp_path, store, tiny_base):
    def plan(
        *assignments, recipe="default", bases=(tiny_base,), seeds=(1,), variables=LLM, corpus=False, labels=None, **data
    ):
        paths = {}
        assignments = assignments if corpus else ("corpus.epochs=0", *assignments)
        for role, rows in filter(all, ({"train": TRAIN, "dev": DEV} | data).items()):
            (path := tmp_path / f"{role}.json").write_text(json.dumps(rows))
            paths[role] = [str(path)]
        files, graph = (
            DataFiles(**paths, columns=Columns()),
            Graph(store, Settings.from_environment(variables), tmp_path, dry_run=False),
        )
        options = {"recipe": recipe, "bases": list(map(str, bases)), "seeds": seeds, "assignments": assignments}
        return plan_training(graph, TrainRequest(files=files, labels=labels or persuasion_labels(), **options))

    return plan


def keys(job, *steps):
    return {task.key for task in job.tasks if task.step in steps}


def texts(store, job, *steps, name="rows"):
    """All the texts that tasks of these steps are given straight from the user's files."""
    sources = [
        source
        for task in job.tasks
        if task.step in steps
        for key, source in task.inputs.items()
        if key.startswith(name)
    ]
    return {
        text
        for source in sources
        if isinstance(source, Stored)
        for text in tables.read_table(store, source)["text"].to_pylist()
    }


def test_the_papers_ensemble_is_one_graph(plan):
    job = plan(recipe="paper-ensemble", seeds=(1, 2), unlabelled=[{"text": "something new"}])
    steps = {"synonyms": 1, "paraphrase": 1, "gather": 3, "pretrain": 1, "finetune": 4, "score": 2, "vote": 2}
    assert Counter(task.step for task in job.tasks) == steps | {"pseudo_labels": 1, "evaluate": 1}
    assert all(keys(job, "pretrain") <= task.needs for task in job.tasks if task.step == "finetune")
    assert len({task.title for task in job.tasks if task.step == "gather"}) == 3  # Their counts are shown by title.
    assert LLM["PCTL_LLM_KEY"] not in job.model_dump_json()


def test_adding_a_seed_adds_one_member_and_shares_the_pretraining(plan):
    before, after = (keys(plan("pretrain.epochs=1", seeds=seeds), "pretrain", "finetune") for seeds in ((1,), (2, 1)))
    assert len(before) == 2
    assert len(after - before) == 1
    assert before < after


def test_keys_follow_content_and_not_paths(plan, tiny_base, tmp_path):
    copy = shutil.copytree(tiny_base, tmp_path / "elsewhere")
    assert keys(plan(), "finetune") == keys(plan(bases=[copy]), "finetune")
    (copy / "config.json").write_text((copy / "config.json").read_text() + " ")
    assert keys(plan(), "finetune") != keys(plan(bases=[copy]), "finetune")
    assert keys(plan(), "finetune") != keys(plan(train=TRAIN[1:]), "finetune")


def test_dev_texts_stay_out_of_every_stage_and_are_counted(plan, store):
    job = plan(
        recipe="paper-ensemble",
        train=TRAIN + DEV_AGAIN,
        extra=TRAIN[:1] + DEV_AGAIN,
        unlabelled=[{"text": "new"}, *DEV],
    )
    learned = texts(store, job, "synonyms", "paraphrase", "gather", "pseudo_labels")
    assert learned == {row["text"] for row in TRAIN} | {"new"}
    assert [note.partition(" rows")[0] for note in job.notes] == [
        "Left out 1 of the 31 --train",
        "Left out 1 of the 2 --extra",
        "Left out 3 of the 4 --unlabelled",
    ]
    assert all("held_out" in task.inputs for task in job.tasks if task.step == "gather")


def test_pseudo_labelling_the_dev_texts_is_explicit_and_marked(plan, store):
    job = plan("pseudo_labels.evaluation_texts=true")
    assert texts(store, job, "pseudo_labels") == {row["text"] for row in DEV}
    assert job.model.leaky
    assert LEAK_NOTE in job.all_notes


def test_prompt_tuning_gets_a_fifteenth_that_lora_does_not_see_and_reuses_lora(plan, store, tmp_path):
    base = [tiny_t5(tmp_path / "t5")]
    job = plan("epochs=2", recipe="paper-t5", bases=base, train=TRAIN * 2 + DEV_AGAIN)
    first, second = texts(store, job, "lora"), texts(store, job, "prompt_tune")
    assert (len(first), len(second), first | second) == (28, 2, {row["text"] for row in TRAIN})
    other = plan("epochs=2", "prompt_tune.soft_tokens=4", recipe="paper-t5", bases=base, train=TRAIN * 2 + DEV_AGAIN)
    assert keys(other, "lora") == keys(job, "lora")
    assert keys(other, "prompt_tune") != keys(job, "prompt_tune")
    given = plan(recipe="paper-t5", bases=base, validation=[TRAIN[0], *DEV_AGAIN])
    assert texts(store, given, "prompt_tune") == {TRAIN[0]["text"]}
    assert len(texts(store, given, "lora")) == 29


def test_a_base_folders_code_and_pickles_stay_behind(plan, tiny_base, tmp_path):
    copy = shutil.copytree(tiny_base, tmp_path / "copy")
    for name in ("modeling.py", "training_args.bin", ".env"):
        (copy / name).write_text("x")
    assert keys(plan(bases=[copy]), "finetune") == keys(plan(), "finetune")


def made_from(row, method):
    made = {"id": f"{row['id']}-{method}", "text": f"{row['text']} by {method}", "method": method, "source": row["id"]}
    return row | made


def folds_of(store, job):
    rows = tables.read_table(store, job.evaluation(out_of_fold=True).inputs["gold"])
    return dict(zip(rows["text"].to_pylist(), rows["fold"].to_pylist(), strict=True))


def rows_given(store, job, source):
    """What a task would read, with each step that makes rows making one from every row."""
    if isinstance(source, Stored):
        return tables.read_table(store, source).to_pylist()
    [task] = [task for task in job.tasks if task.key == source.task]
    parts = [rows_given(store, job, part) for name, part in task.inputs.items() if name.startswith("rows")]
    rows = [row for part in parts for row in part]
    if task.step != "gather":
        return [made_from(row, task.step) for row in rows]
    return without(pa.Table.from_pylist(rows, TRAINING), tables.read_table(store, task.inputs["held_out"])).to_pylist()


NUMBERED = [
    {"id": str(number), "text": f"text <{number}>", "labels": ["Doubt"], "unknown": [], "method": None, "source": None}
    for number in range(1, 13)
]


def test_a_texts_fold_depends_on_the_set_of_texts_alone(plan, store):
    ranked = sorted(NUMBERED, key=lambda row: hashlib.sha256(fingerprint(row["text"]).encode()).hexdigest())
    expected = {row["text"]: position % 3 for position, row in enumerate(ranked)}
    assert folds_of(store, plan("folds=3", train=NUMBERED)) == expected
    more = [*NUMBERED[::-1], NUMBERED[0] | {"text": "TEXT 1!"}, made_from(NUMBERED[1], "synonyms")]
    assert folds_of(store, plan("folds=3", train=more, seeds=(9,))) == expected | {"TEXT 1!": expected["text <1>"]}


@pytest.mark.parametrize("more", [(), ("synonyms.copies=1", "paraphrase.copies=1", "paraphrase.rare_share=1")])
@pytest.mark.parametrize("validation", [{}, {"validation": NUMBERED[:6]}])
def test_nothing_of_a_held_out_text_reaches_any_stage_of_its_fold(plan, store, tiny_base, tmp_path, more, validation):
    train = NUMBERED + [made_from(row, "paraphrase") for row in NUMBERED]
    # These files number their rows from 1 too.
    others = [{"text": f"other {number}", "labels": []} for number in range(12)] + NUMBERED
    bases, unlabelled = [tiny_base, tiny_t5(tmp_path / "t5")], [{"text": "new"}, *NUMBERED]
    settings = ("folds=3", "pretrain.epochs=1", *more)
    job = plan(*settings, bases=bases, train=train, extra=others, unlabelled=unlabelled, **validation)
    folds, learners = folds_of(store, job), ("pretrain", "finetune", "lora", "prompt_tune")
    for fold in range(3):
        tasks = [task for task in job.tasks if task.step in learners and f"fold {fold + 1}" in task.title]
        assert {task.step for task in tasks} == set(learners)
        learned = " ".join(row["text"] for task in tasks for row in rows_given(store, job, task.inputs["rows"]))
        assert {text for text in folds if text in learned} == {text for text in folds if folds[text] != fold}
    assert len(keys(job, "synonyms", "paraphrase")) == 2 * bool(more)


def test_folds_leave_the_published_members_as_they_would_be_without(plan):
    assert plan("folds=2", "thresholds.tune=one").model.members == plan().model.members


def test_rows_that_thresholds_are_tuned_on_are_not_learned_and_are_not_the_dev_rows(plan, store, tiny_base, tmp_path):
    bases = [tiny_base, tiny_t5(tmp_path / "t5")]
    job = plan("thresholds.tune=one", "pretrain.epochs=1", bases=bases, validation=TRAIN[:5] + DEV)
    assert texts(store, job, "tune", name="gold") == {row["text"] for row in TRAIN[:5]}
    assert texts(store, job, "pretrain", "finetune", "lora", "prompt_tune") == {row["text"] for row in TRAIN[5:]}


def test_a_first_stage_learns_the_extra_rows_once_for_all_folds_and_seeds(plan, store):
    extra = [{"text": f"news {number}", "labels": ["Doubt"] * (number < 6)} for number in range(40)]
    job = plan("first_stage.epochs=2", "folds=3", seeds=(1, 2), extra=extra)
    first, *members = (task for task in job.tasks if task.step == "finetune")
    rows = tables.read_table(store, first.inputs["rows"]).to_pylist()
    assert (first.params["settings"]["epochs"], Counter(len(row["labels"]) for row in rows)) == (2, {1: 6, 0: 2})
    assert len(members) == 8
    for task in members:
        assert (task.inputs["base"].task, task.params["keeps_head"]) == (first.key, True)
        assert all("training" in text for text in tables.read_table(store, task.inputs["rows"])["text"].to_pylist())
    plain = plan("first_stage.epochs=2")
    assert [task.step for task in plain.tasks].count("finetune") == 1
    assert "first stage is left out" in plain.notes[-1]


def test_a_first_stage_leaves_out_extra_rows_that_were_made_from_its_fold(plan, store):
    train = [row | {"id": str(number)} for number, row in enumerate(TRAIN)]
    made = {"id": "x", "text": "reworded", "labels": ["Doubt"], "unknown": [], "method": "paraphrase", "source": "0"}
    job = plan(
        "first_stage.epochs=1", "folds=2", train=train, extra=[{"id": "0", "text": "news", "labels": ["Doubt"]}, made]
    )
    stages = [task for task in job.tasks if task.title.endswith("first stage")]
    texts = [tables.read_table(store, task.inputs["rows"])["text"].to_pylist() for task in stages]
    assert sorted(texts) == [["news"], ["news", "reworded"]]


@pytest.mark.parametrize("again", ["Dev text 1 https://t.co/Ab3", "RT @someone: dev text 1", "dev text 1 bit.ly/x9"])
def test_a_dev_text_with_a_link_or_a_handle_is_left_out(plan, store, again):
    job = plan(train=[*TRAIN, {"text": again, "labels": []}])
    assert texts(store, job, "finetune") == {row["text"] for row in TRAIN}


def augmented_from(source):
    return {
        "id": "new",
        "text": "said another way",
        "labels": [],
        "unknown": [],
        "method": "synonyms",
        "source": source,
    }


def test_a_row_augmented_from_an_extra_row_that_is_a_dev_row_is_left_out(plan, store):
    extra = [{"id": "x1"} | DEV_AGAIN[0], {"id": "x2", "text": "another text", "labels": []}]
    for source, kept in (("x1", False), ("x2", True)):
        job = plan(train=[*TRAIN, augmented_from(source)], extra=extra)
        assert ("said another way" in texts(store, job, "finetune")) == kept


def test_a_row_augmented_from_an_extra_row_that_is_in_a_fold_is_left_out_of_that_fold(plan, store):
    extra = [{"id": "x1"} | TRAIN[5], {"id": "x2", "text": "another text", "labels": []}]
    job = plan("folds=2", "first_stage.epochs=1", train=[*TRAIN, augmented_from("x1")], extra=extra)
    last_stages = [task for task in job.tasks_of(steps.FINETUNE) if task.params_as(steps.FINETUNE).keeps_head]
    seen = [set(tables.read_table(store, task.inputs["rows"])["text"].to_pylist()) for task in last_stages]
    assert sorted((TRAIN[5]["text"] in each, "said another way" in each) for each in seen) == [
        (False, False),
        (True, True),
        (True, True),
    ]


@pytest.mark.parametrize(
    ("labels", "assignments", "kept"),
    [(20, [], True), (20, ["pooling=tokens"], False), (20, ["pretrain.epochs=1"], False), (3, [], False)],
)
def test_a_bases_trained_head_is_kept_where_it_fits_and_the_job_says_which(
    plan, tiny_base, tmp_path, labels, assignments, kept
):
    names = persuasion_labels().names[:labels]
    base = shutil.copytree(tiny_base, tmp_path / "classifier")
    head = {"architectures": ["RobertaForSequenceClassification"], "id2label": dict(enumerate(names))}
    (base / "config.json").write_text(json.dumps(json.loads((base / "config.json").read_text()) | head))
    job = plan(*assignments, bases=[base])
    [params] = [task.params_as(steps.FINETUNE) for task in job.tasks_of(steps.FINETUNE)]
    assert (params.keeps_head, params.settings.prior_bias) == (kept, not kept)
    assert ("goes on from" if kept else "gives way to a new one") in job.notes[-1]


@pytest.mark.parametrize(
    ("kinds", "precisions"),
    [
        (["encoder"] * 3, ["auto"]),
        (["t5"], ["fp32"]),
        (["encoder", "t5"], ["fp32"] * 2),
        (["encoder"] * 9, ["fp32"] * 2),
    ],
)
def test_auto_precision_is_fp32_where_no_task_sees_the_whole_vote(kinds, precisions):
    members = [Member(title="", kind=kind, files=Stored(owner="", files={})) for kind in kinds]
    model = Model(name="m", members=members, labels=persuasion_labels(), threshold=0.3, reads="english")
    assert [group.params.precision for group in member_groups(model, "auto")] == precisions
    assert {group.params.precision for group in member_groups(model, "bf16")} == {"bf16"}


def finetuning(store, job):
    """Each task's parameters, and its number of rows."""
    tasks = job.tasks_of(steps.FINETUNE)
    return [(task.params_as(steps.FINETUNE), tables.read_table(store, task.inputs["rows"]).num_rows) for task in tasks]


def test_seeds_share_a_stage_on_the_corpus_and_go_on_with_their_own_rows_and_a_replay(plan, store):
    job, size = plan(seeds=(1, 2), corpus=True), written_corpus().rows.num_rows
    found = [
        (params.keeps_head, params.settings.epochs, params.span_weight, rows) for params, rows in finetuning(store, job)
    ]
    assert found == [(False, 2, 1, size), *[(True, 2, 1, len(TRAIN) + 300)] * 2]
    assert (job.model.threshold, job.model.data[-1].role) == (0.35, "corpus")
    chosen = plan("epochs=5", "threshold=0.2", corpus=True)
    assert (finetuning(store, chosen)[-1][0].settings.epochs, chosen.model.threshold) == (5, 0.2)


def test_without_training_rows_each_member_learns_the_corpus_less_the_dev_texts(plan, store):
    rows = written_corpus().rows
    job = plan(seeds=(1, 2), corpus=True, train=[], dev=[{"text": rows["text"][9].as_py().upper(), "labels": []}])
    assert [(params.seed, count) for params, count in finetuning(store, job)] == [
        (1, len(rows) - 1),
        (2, len(rows) - 1),
    ]


def test_without_training_rows_settings_hold_or_are_refused(plan, store):
    [(params, _)] = finetuning(store, plan("epochs=9", corpus=True, train=[]))
    assert (params.settings.epochs, params.settings.batch_size) == (9, 32)
    for assignment in ("pretrain.epochs=1", "synonyms.copies=1"):
        with pytest.raises(InputError, match="need texts of your own"):
            plan(assignment, corpus=True, train=[])


def test_other_labels_do_without_the_corpus(plan, store):
    job = plan(corpus=True, labels=LabelSet(labels={"Doubt": {}}))
    assert [(params.settings.epochs, rows) for params, rows in finetuning(store, job)] == [(4, len(TRAIN))]
    assert job.model.threshold == 0.25
    with pytest.raises(InputError, match="--train is missing"):
        plan(corpus=True, train=[], labels=LabelSet(labels={"Doubt": {}}))


def test_a_folds_spans_stay_unseen(plan, store):
    train = [row | {"labels": [{"label": "Doubt", "start": 0, "end": 8}]} for row in TRAIN]
    for task in plan("folds=3", train=train).tasks_of(steps.FINETUNE):
        rows, spans = (tables.read_table(store, task.inputs[name])["text"].to_pylist() for name in ("rows", "spans"))
        assert rows == spans
