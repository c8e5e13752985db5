"""Reading the text in pictures. Start at `reader.py`."""
