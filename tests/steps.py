"""Calling a step directly, with its parameters given as a worker gets them."""

from pctl.shared.steps import STEPS
from pctl.worker.work import Work


def work_for(step, params, **more):
    """`step` is the step's module."""
    return Work(params=STEPS[step.__name__.rpartition(".")[2]].params.model_validate(params), **more)


def run_step(step, params, **more):
    return step.run(work_for(step, params, **more))
