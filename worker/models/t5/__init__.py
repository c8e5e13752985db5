"""A T5 that writes the names of a text's labels, with a LoRA adapter and a soft prompt on a frozen base."""
