"""One member, loaded, for tests and benchmarks that look at its scores."""

from pctl.shared.params.scoring import VoteSettings
from pctl.shared.records.member import MemberCard
from pctl.worker.models.members import load_voters
from pctl.worker.work import no_progress


class Loaded:
    def __init__(self, folder, *, base=None, precision="auto", llm=None):
        self._voters = load_voters([folder], base=base, precision=precision, llm=llm, model_cache=None)
        self.labels = MemberCard.read(folder).labels
        self.report = {}

    def score(self, texts):
        vote_settings = VoteSettings(labels=self.labels, weights=[1], thresholds=[0.25] * len(self.labels))
        [scores], self.report = self._voters.score(texts, vote_settings, no_progress)
        return scores
