"""Recipes, job graphs, attempts, job state and dispatch."""
