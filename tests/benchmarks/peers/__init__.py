"""What a careful user would write without pctl. Each peer imports only what it needs."""
