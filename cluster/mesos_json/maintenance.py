"""Machines, and the schedule of their maintenance."""

from cluster.mesos_json.loose import Many, Message, Nanoseconds, Text


class MachineId(Message):
    hostname: Text = ""
    ip: Text = ""


class Unavailability(Message):
    start: Nanoseconds
    duration: Nanoseconds | None = None


class Window(Message):
    machine_ids: Many[MachineId] = ()
    unavailability: Unavailability


class WrittenSchedule(Message):
    windows: Many[Window] = ()
