"""Builds `gprec` and `ganalyze` with cargo, and puts them in the wheel as scripts."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The packages and features of a plain `cargo build --release`, whose work it therefore reuses.
BUILD = "cargo build --release --locked --features ganalyze/frames"


class Binaries(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("cargo"):
            raise RuntimeError("building gprec needs cargo on PATH: install Rust (see rustup.rs)")
        messages = subprocess.run(
            [*BUILD.split(), "--message-format=json-render-diagnostics"],
            cwd=Path(self.root).parent.parent,
            stdout=subprocess.PIPE,
            check=True,
        )
        built = (json.loads(line).get("executable") for line in messages.stdout.splitlines())
        build_data["shared_scripts"] = {path: Path(path).name for path in built if path}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
