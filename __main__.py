"""What Pulumi runs for PulumiPlugin.yaml. It installs requirements.txt, but not this project itself."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[:0] = [str(Path(__file__).resolve().with_name(folder)) for folder in ("service", "components")]

    from pulumi_migwarden.plugin import serve

    serve()
