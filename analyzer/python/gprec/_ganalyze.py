"""Runs `ganalyze`, and turns what it says into exceptions and warnings."""

import importlib.metadata
import re
import shutil
import subprocess
import warnings
from functools import cache
from pathlib import Path


class Error(Exception):
    """`ganalyze` refused a trace or a query. The message names the cause."""

    __module__ = "gprec"


class TraceWarning(UserWarning):
    """A trace is damaged or incomplete, so a result may lack rows."""

    __module__ = "gprec"


@cache
def program() -> str:
    """The one that was installed with this package, whether or not its folder is on PATH."""
    for distribution in importlib.metadata.distributions(name="gprec"):
        for file in distribution.files or []:
            if file.name == "ganalyze" and Path(file.locate()).is_file():
                return str(file.locate())
    if found := shutil.which("ganalyze"):
        return found
    raise Error("ganalyze is not on PATH: install gprec's wheel, which has it")


def ganalyze(*arguments: str | Path, text: str = "") -> bytes:
    """Gives it `text` on standard input, and returns its standard output."""
    done = subprocess.run([program(), *arguments], input=text.encode(), capture_output=True)
    said = done.stderr.decode(errors="replace").strip()
    # Status 1 is the verdict of a gate, which the answer has too.
    if done.returncode not in (0, 1):
        said = re.sub(r"(?m)^ganalyze: (warning: )?", "", said)
        raise Error(said or f"ganalyze ended with status {done.returncode}")
    for warning in re.findall(r"(?m)^ganalyze: warning: (.*)", said):
        warnings.warn(warning, TraceWarning, stacklevel=4)
    return done.stdout
