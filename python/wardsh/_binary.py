"""Finds the binary that was installed with this package. PATH is never searched."""

import csv
import functools
import os
from pathlib import Path

from ._answers import Failure

_SITE = Path(__file__).absolute().parent.parent


@functools.cache
def installed_binary() -> str:
    for record in _SITE.glob("wardsh-*.dist-info/RECORD"):
        for row in csv.reader(record.read_text(encoding="utf-8").splitlines()):
            if row and Path(row[0]).parts[-2:] == ("bin", "wardsh"):
                # `pip install --target` moves the binary after it has recorded the path.
                for path in (_SITE / "bin/wardsh", _SITE / row[0]):
                    if path.is_file():
                        return os.path.realpath(path)
    raise Failure(f"no wardsh binary was installed with the package in {_SITE}; reinstall it")
