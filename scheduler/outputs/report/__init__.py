"""What `pctl report` says of finished jobs, as figures. `cli/page/` makes the page of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.outputs.report.augmenting import NewRows, read_new_rows
from pctl.scheduler.outputs.report.comparison import Compared, compare
from pctl.scheduler.outputs.report.scoring import Scored, read_scored
from pctl.scheduler.outputs.report.training import Trained, read_trained
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.records.job import Job


@dataclass(frozen=True, kw_only=True)
class Section:
    """One job. Just one of `trained`, `scored` and `new_rows` is set."""

    job: Job
    model: str | None
    """What the job published."""
    trained: Trained | None = None
    scored: Scored | None = None
    new_rows: NewRows | None = None
    compared: Compared | None = None
    """With the first job that has scores, if this is a later one that has them too."""

    @property
    def name(self) -> str:
        return self.model or self.job.title


def read_sections(journals: Sequence[Journal]) -> list[Section]:
    for journal in journals:
        jobs.require_done(journal)
        if journal.job.texts:
            raise InputError(f"Job {journal.job.id} only read pictures. Score them, and report on that job.")
    sections, baseline = [], None
    for journal in journals:
        try:
            sections.append(section := _read_section(journal, baseline))
        except DamagedError as error:
            raise DamagedError(f"Job {journal.job.id} cannot be reported on. {error} Submit the job again.") from None
        if section.trained and section.trained.evaluation:
            baseline = baseline or section.trained
    return sections


def _read_section(journal: Journal, baseline: Trained | None) -> Section:
    store, job, model = journal.store, journal.job, jobs.summarise(journal).model
    if job.model:
        trained = read_trained(store, job, job.model)
        compared = compare(trained, baseline) if baseline else None
        return Section(job=job, model=model, trained=trained, compared=compared)
    if job.predictions:
        return Section(job=job, model=model, scored=read_scored(store, job, job.predictions))
    return Section(job=job, model=model, new_rows=read_new_rows(store, job.new_rows) if job.new_rows else None)
