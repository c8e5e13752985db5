"""Known corpora, and the rules that keep held-out rows out of training."""
