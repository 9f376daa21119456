"""Python runs this as it starts, if this folder is on its path."""

import os

from tests.support.gpus import Nvml

Nvml(os.environ["STAND_IN_GPUS"]).replace()
