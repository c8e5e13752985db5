"""Label sets, their hierarchy, and the rule that turns probabilities into labels."""
