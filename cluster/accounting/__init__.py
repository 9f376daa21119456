"""What roles and people have used, worked out from the runs."""
