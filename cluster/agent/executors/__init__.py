"""Frameworks' own executors on this machine: Mesos's Executor API. Imported only when one is to run."""
