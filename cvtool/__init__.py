"""Unix-style computer-vision commands."""

import os

__version__ = "0.1.0"

# These libraries report usage by default, some at import, so this comes before any of them loads.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# By default torch's threads spin while they wait for each other, which makes training ten times slower
# as soon as another program wants a core.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
