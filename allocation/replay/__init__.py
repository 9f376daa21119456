"""Playing a history of Mesos offers through the engine."""
