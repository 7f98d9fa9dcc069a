"""The YAML files that ship in `data/`."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import yaml

DATA = files("council_bot.members") / "data"
# Every command reads these files as it starts, and the C loader is several times faster.
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


def load(file: Traversable) -> Any:
    return yaml.load(file.read_bytes(), _LOADER)
