"""The model code: a folder for each kind of member, and what they share. It knows nothing of jobs or the store."""
