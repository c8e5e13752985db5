"""One file per step, each with a `run(work)` function. `pctl.shared.steps` lists them."""
