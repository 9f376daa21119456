"""Mesos's JSON, read and written. It has no Django, since the agent and the command speak it too."""
