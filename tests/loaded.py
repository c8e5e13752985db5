"""One member, loaded, for tests and benchmarks that look at its scores."""

from pctl.shared.member import MemberCard
from pctl.shared.params.scoring import Stakes
from pctl.worker.members import load_voters
from pctl.worker.work import no_progress


class Loaded:
    def __init__(self, folder, *, base=None, precision="auto", llm=None):
        self._voters = load_voters([folder], base=base, precision=precision, llm=llm, shelf=None)
        self.labels = MemberCard.read(folder).labels
        self.report = {}

    def score(self, texts):
        stakes = Stakes(labels=self.labels, weights=[1], thresholds=[0.25] * len(self.labels))
        [scores], self.report = self._voters.score(texts, stakes, no_progress)
        return scores
