"""A job's folds and held-out rows depend on its texts. So `submit train` has another job read pictures first."""

from collections.abc import Sequence
from dataclasses import replace

from pctl.cli.context import Context
from pctl.cli.jobs.following import follow, require_success, start_job
from pctl.cli.submit.dry_run import show_plan
from pctl.cli.submit.submitting import SubmitOptions, planning
from pctl.cli.terminal import say
from pctl.scheduler import jobs
from pctl.scheduler.outputs.pictures import read_texts
from pctl.scheduler.plans.pictures import plan_labelled_ocr
from pctl.scheduler.plans.training import TrainRequest


def with_pictures_read(context: Context, how: SubmitOptions, requests: Sequence[TrainRequest]) -> list[TrainRequest]:
    """None is left in a dry run that finds unread pictures: it shows the job that would read them."""
    columns = requests[0].files.columns
    every = [request.files for request in requests]
    files = [file for each in every for file in (*each.train, *each.dev, *each.validation, *each.extra)]
    if not (columns.pictures and files):
        return list(requests)
    with planning(context, how) as new_graph:
        job = plan_labelled_ocr(graph := new_graph(), list(dict.fromkeys(files)), columns)
        context.submitting = [job.id]
        journal = None if how.dry_run else jobs.submit(context.store, context.settings, job)
    if journal:
        say(f"Waiting for job {job.id}, which reads the pictures. Training is submitted once it is done.", err=True)
        start_job(context, journal)
        require_success(follow(context, journal))
    elif len(jobs.find_done(context.store, job)) < len(job.tasks):
        say("Training can be planned only once these tasks have read the pictures.", err=True)
        show_plan(graph, job, as_json=how.as_json)
        return []
    columns = replace(columns, read_texts=read_texts(context.store, job))
    return [replace(request, files=replace(request.files, columns=columns)) for request in requests]
