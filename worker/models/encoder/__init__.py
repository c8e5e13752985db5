"""Encoder members: RoBERTa, DeBERTa and other transformers classifiers."""
