"""Folders, archives and compression: what a dump's files lie in."""
