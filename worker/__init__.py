"""The runner, the steps, and the model code that the steps share."""
