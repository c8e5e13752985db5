"""The commands that run and maintain a cluster: one file for each."""
