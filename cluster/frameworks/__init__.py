"""Mesos frameworks: who they are, what they are offered, and what they have launched."""
