"""The Pulumi program that a sandbox copies into its folder, beside the component's arguments."""

import json
from pathlib import Path

from pulumi_migwarden import Governance

Governance("governance", json.loads(Path("arguments.json").read_bytes()))
