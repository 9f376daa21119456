"""What `evenhand import-mesos` is made of: getting a master's answers, reading them, and saying them in our words."""
