from pctl.scheduler.registry.findings import remarks
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.evaluation import EvaluationReport
from pctl.shared.params.training import TrainingReport
from pctl.shared.records.files import Stored
from pctl.shared.records.model import Member, Model
from pctl.shared.stats import metrics

LABELS = persuasion_labels()
GOLD = [{"Smears", "Doubt"}] * 6 + [{"Slogans"}] * 2 + [set()] * 2


def model(predicted=None, **fields):
    scores = predicted and metrics.score(predicted, GOLD, LABELS)
    evaluation = scores and EvaluationReport(rows=len(GOLD), vote=scores, members=[scores])
    member = Member(title="", kind="encoder", files=Stored(owner="", files={}))
    return Model(
        name="m", members=[member], labels=LABELS, threshold=0.3, reads="english", evaluation=evaluation, **fields
    )


def test_a_model_that_gives_every_row_the_commonest_labels_is_called_no_better():
    [remark] = remarks(model([{"Smears", "Doubt"}] * 10))
    assert "no better than giving every row the commonest 2 labels: its micro F1 is 0.706, against 0.706" in remark
    assert remarks(model(GOLD)) == []


def test_without_evaluation_the_training_loss_tells():
    stuck, learning = (TrainingReport(rows=9, steps=9, loss=[0.3, last], constant_loss=0.2) for last in (0.199, 0.1))
    assert "no better than the commonest labels" in remarks(model(underfits=stuck.underfits))[0]
    assert remarks(model(underfits=learning.underfits)) == []
