"""Containers and file formats. `files` finds the files in a dump, and `detect.open_source` gives each its reader."""
