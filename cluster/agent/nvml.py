"""Every call into NVIDIA's management library."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

logger = logging.getLogger(__name__)

MIB = 1024**2
MOST_EVENTS_A_CHECK = 100

# Any other error says only that this device, driver or account cannot answer that question.
_FATAL_ERRORS = {
    pynvml.NVML_ERROR_GPU_IS_LOST: "it has fallen off the bus",
    pynvml.NVML_ERROR_RESET_REQUIRED: "it needs a reset",
    pynvml.NVML_ERROR_INSUFFICIENT_POWER: "its power cables are not properly attached",
    pynvml.NVML_ERROR_IRQ_ISSUE: "the kernel has a problem with its interrupts",
}
# Only those that outlast the program which met them: a job's own bug, such as Xid 13 or 31, must not cost a device.
_FATAL_XIDS = {
    48: "a double-bit memory error",
    62: "its micro-controller halted",
    64: "bad memory could not be set aside",
    74: "an NVLink error",
    79: "it has fallen off the bus",
    95: "an uncontained memory error",
    119: "its system processor does not answer",
    120: "an error in its system processor",
    140: "an unrecovered memory error",
}


class Device:
    """`fault` is empty while it is healthy. One that had failed before the agent started may have no name or UUID."""

    def __init__(self, handle: object, fault: str = "") -> None:
        self._handle, self.fault = handle, fault
        self.name: str = self._fact(pynvml.nvmlDeviceGetName) or ""
        self.uuid: str = self._fact(pynvml.nvmlDeviceGetUUID) or ""
        memory, pci = self._fact(pynvml.nvmlDeviceGetMemoryInfo), self._fact(pynvml.nvmlDeviceGetPciInfo)
        self.memory: int = memory.total // MIB if memory else 0
        self.address: tuple[int, ...] = (pci.domain, pci.bus, pci.device) if pci else ()
        self._events = self._fact(_listen_for_xids)
        self._xid_fault = ""  # an event comes once, so it is remembered
        self.check()

    def check(self) -> None:
        if self._handle is not None:
            try:
                self._xid_fault = self._xid_fault or self._new_xid_fault()
                self.fault = self._xid_fault or self._memory_fault()
            except pynvml.NVMLError as error:
                self.fault = _fault_in(error)

    def processes(self) -> list[int]:
        """Those that compute on it. A desktop's, which only draw, are left out."""
        return sorted({process.pid for process in self._fact(pynvml.nvmlDeviceGetComputeRunningProcesses) or ()})

    def _new_xid_fault(self) -> str:
        with suppress(pynvml.NVMLError):  # a time-out, once there are no more
            for _ in range(MOST_EVENTS_A_CHECK if self._events is not None else 0):
                if (xid := pynvml.nvmlEventSetWait(self._events, 0).eventData) in _FATAL_XIDS:
                    return f"Xid {xid}, {_FATAL_XIDS[xid]}"
        return ""

    def _memory_fault(self) -> str:
        self._ask(pynvml.nvmlDeviceGetMemoryInfo, or_else_fatal=pynvml.NVML_ERROR_UNKNOWN)
        since_reset = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
        if self._ask(pynvml.nvmlDeviceGetTotalEccErrors, *since_reset):
            return "it has had an uncorrected memory error"
        *_, remapping_failed = self._ask(pynvml.nvmlDeviceGetRemappedRows) or (False,)
        return "bad memory could not be set aside" if remapping_failed else ""

    def _ask(self, question: Callable[..., Any], *arguments: int, or_else_fatal: int | None = None) -> Any:
        """None if it cannot say. Raises an error which means that it has failed."""
        try:
            return question(self._handle, *arguments)
        except pynvml.NVMLError as error:
            if _code(error) in (*_FATAL_ERRORS, or_else_fatal):
                raise
            return None

    def _fact(self, question: Callable[..., Any]) -> Any:
        with suppress(pynvml.NVMLError):
            return None if self._handle is None else question(self._handle)
        return None


def installed_devices() -> list[Device]:
    """As CUDA numbers them with CUDA_DEVICE_ORDER=PCI_BUS_ID. NVML promises no order of its own."""
    try:
        pynvml.nvmlInit()
        devices = [device for index in range(pynvml.nvmlDeviceGetCount()) if (device := _open(index))]
    except pynvml.NVMLError as error:
        if _code(error) != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            logger.warning("No GPUs were found, since NVML says: %s", error)
        return []
    return sorted(devices, key=lambda device: device.address) if all(one.address for one in devices) else devices


def _open(index: int) -> Device | None:
    try:
        return Device(pynvml.nvmlDeviceGetHandleByIndex(index))
    except pynvml.NVMLError as error:
        is_hidden = _code(error) == pynvml.NVML_ERROR_NO_PERMISSION  # from CUDA too, which does not count it
        return None if is_hidden else Device(None, _fault_in(error))


def _listen_for_xids(handle: object) -> object:
    events = pynvml.nvmlEventSetCreate()
    pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, events)
    return events


def _code(error: Exception) -> int:
    return int(getattr(error, "value", 0))


def _fault_in(error: Exception) -> str:
    return _FATAL_ERRORS.get(_code(error), f"it does not answer (NVML says: {error})")
