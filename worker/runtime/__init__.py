"""Claiming tasks, heartbeats, the child process and the cache. It imports no model code."""
