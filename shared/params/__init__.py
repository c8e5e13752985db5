"""The parameters and the report of each step, and the recipe settings that they are made from."""
