"""A stand-in for NVIDIA's library. Its devices are in a file, so a test can change a live agent's.

A device is a map that may have `name`, `uuid`, `bus`, `error`, `ecc`, `remapping_failed`, `xids` and `pids`.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pynvml

A100, T4 = "NVIDIA A100-SXM4-80GB", "Tesla T4"


class Nvml:
    def __init__(self, path):
        self.path = Path(path)

    def plug(self, *devices):
        plain = ({"name": A100, "uuid": f"GPU-{index}abc", "bus": index} for index in range(len(devices)))
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps([usual | device for usual, device in zip(plain, devices, strict=True)]))
        draft.replace(self.path)

    def replace(self, set_attribute=setattr):
        def devices():
            return json.loads(self.path.read_text())

        def device(index):
            found = devices()[index]
            if "error" in found:
                raise pynvml.NVMLError(found["error"])
            return found

        def optional(index, key):
            if key not in device(index):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return device(index)[key]

        def next_event(events, _):
            if not (xids := device(events.index).get("xids", [])[events.heard :]):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)
            events.heard += 1
            return SimpleNamespace(eventData=xids[0])

        calls = {
            "Init": lambda: None,
            "DeviceGetCount": lambda: len(devices()),
            "DeviceGetHandleByIndex": lambda index: device(index) and index,
            "DeviceGetName": lambda index: device(index)["name"],
            "DeviceGetUUID": lambda index: device(index)["uuid"],
            "DeviceGetPciInfo": lambda index: SimpleNamespace(domain=0, bus=device(index)["bus"], device=0),
            "DeviceGetMemoryInfo": lambda index: device(index) and SimpleNamespace(total=80 * 2**30),
            "DeviceGetTotalEccErrors": lambda index, *_: optional(index, "ecc"),
            "DeviceGetRemappedRows": lambda index: (0, 0, 0, optional(index, "remapping_failed")),
            "DeviceGetComputeRunningProcesses": lambda index: [
                SimpleNamespace(pid=pid) for pid in device(index).get("pids", [])
            ],
            "EventSetCreate": lambda: SimpleNamespace(heard=0),
            "DeviceRegisterEvents": lambda index, _, events: setattr(events, "index", index),
            "EventSetWait": next_event,
        }
        for name, call in calls.items():
            set_attribute(pynvml, f"nvml{name}", call)

    def environment(self):
        """For an agent's process, which then has these devices."""
        here = Path(__file__).parent
        return {
            "PYTHONPATH": f"{here / 'nvml'}:{here.parents[1]}",
            "STAND_IN_GPUS": self.path,
            "CUDA_VISIBLE_DEVICES": None,
        }
