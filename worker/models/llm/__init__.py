"""Calls to an OpenAI-compatible endpoint, and the zero-shot member."""
