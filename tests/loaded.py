"""One member, loaded, for tests and benchmarks that look at its scores."""

from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.worker.models.members import LoadOptions, load_scorer
from pctl.worker.work import no_progress


class Loaded:
    def __init__(self, folder, *, base=None, precision="auto", llm=None):
        self._scorer = load_scorer([folder], LoadOptions(base=base, precision=precision, llm=llm))
        self.labels = MemberCard.read(folder).labels
        self.report = None

    def score(self, texts):
        vote_settings = VoteSettings(labels=self.labels, weights=[1], thresholds=[0.25] * len(self.labels))
        [scores], self.report, _ = self._scorer.score(texts, vote_settings, no_progress)
        return scores
