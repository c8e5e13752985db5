"""What finished jobs give back: tables, counts and the figures of reports."""
