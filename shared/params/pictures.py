"""What the steps that read pictures report."""

from pctl.shared.params.common import Report


class JoinReadingsReport(Report):
    statuses: dict[str, int]
