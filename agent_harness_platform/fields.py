"""Field types for settings that people type by hand."""

import importlib
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from .errors import UsageError

_BYTES = {"": 1, "b": 1} | {
    letter + suffix: 1024**power for power, letter in enumerate("kmgt", 1) for suffix in ("", "b", "i", "ib")
}
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


class Settings(BaseModel):
    """An unknown key is an error, because a typo must never loosen a guard."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


def _quantity(value: object, units: dict[str, Any], example: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{value!r} is not understood; write it like {example}")
    return float(float(match[1]) * units[match[2]])


def parse_size(value: object) -> int:
    return int(_quantity(value, _BYTES, "512m or 1 GiB"))


def parse_duration(value: object) -> float:
    return _quantity(value, _SECONDS, "90s, 5m or 2h")


def _from_profile_directory(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("directory", ""), path.expanduser()).absolute()


def load_object(name: str) -> Any:
    """Import `module:attribute`, the form in which a profile names a fork's own code."""
    module, _, attribute = name.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot load {name!r}: {error}. Write module:Name, for an importable module.") from None


Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)

Size = Annotated[int, BeforeValidator(parse_size, json_schema_input_type=int | str), Field(gt=0)]
Duration = Annotated[float, BeforeValidator(parse_duration, json_schema_input_type=float | str)]
Strings = Annotated[list[str], Listed]
LocalPath = Annotated[Path, AfterValidator(_from_profile_directory)]
Risk = Annotated[Literal["low", "medium", "high", "block"], Lower]
