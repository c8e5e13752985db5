"""Hides pandas from the commands that tests run, as in a plain install. pyarrow would import it in every process."""

raise ImportError("pctl must work without pandas.")
