# evenhand apply examples/cluster.yaml --dry-run
policy:
  grace: 2m
roles:
- name: research
  weight: 3
  guarantee: {cpus: 2}
- name: research/vision
- name: students
  limit: {cpus: 1.5, mem: 4 GiB}
  max_time_limit: 4h
reservations:
- role: research
  resources: {cpus: 1}
  start: 2031-03-02T09:00:00Z
  end: 2031-03-02T17:00:00Z
