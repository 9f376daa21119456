"""Mesos's operator routes, v0 and v1."""
