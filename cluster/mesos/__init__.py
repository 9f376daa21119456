"""Mesos's HTTP APIs, translated to the services."""
