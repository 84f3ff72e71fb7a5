"""Growing one tree at a time from the kernels: depthwise, symmetric or leafwise. Start at `grower.py`."""
