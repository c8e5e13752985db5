"""Named models: publishing, import and export, and their cards."""
