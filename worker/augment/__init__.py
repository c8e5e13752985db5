"""What the steps that add training rows share."""
