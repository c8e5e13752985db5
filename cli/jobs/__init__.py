"""The commands that take a job: one file for each."""
