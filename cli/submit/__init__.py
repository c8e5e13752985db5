"""`pctl submit`: one file for each kind of job."""
