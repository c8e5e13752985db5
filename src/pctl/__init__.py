"""Find persuasion techniques in meme texts."""
