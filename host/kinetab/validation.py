"""Validation of settings and configuration tables with pydantic, with failures reported as `KinetabError`."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from kinetab.errors import KinetabError, Message, Parameter, require_known


class Schema(BaseModel):
    """An immutable model that rejects unknown fields and never converts between text, booleans and numbers."""

    # `defer_build` postpones building the validator until its first use, which keeps imports fast.
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def validate_parameters[SchemaT: Schema](schema: type[SchemaT], values: Mapping[str, Any]) -> SchemaT:
    """Validate keyword arguments. The error carries the first invalid parameter and its value."""
    try:
        return schema.model_validate(_unwrap_numpy_scalars(values))
    except ValidationError as error:
        details = error.errors()[0]
        if not details["loc"]:  # raised by a validator of the whole model
            raise KinetabError(_describe_error(details)) from None
        parameter = Parameter(str(details["loc"][0]), details["input"])
        raise KinetabError(t"invalid {parameter}: {_describe_error(details)}") from None


def validate_table[SchemaT: Schema](schema: type[SchemaT], table: Mapping[str, Any], table_key: str) -> SchemaT:
    """Validate a TOML table whose dotted key is `table_key`. The error starts with the key of the invalid value."""
    try:
        return schema.model_validate(_unwrap_numpy_scalars(table))
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(part for part in (table_key, *details["loc"]) if part and isinstance(part, str))
        suffix = f", not {reprlib.repr(details['input'])}" if details["type"].endswith(("_type", "_equal")) else ""
        raise KinetabError(f"{key}: {_describe_error(details)}{suffix}") from None


def _unwrap_numpy_scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _describe_error(details: ErrorDetails) -> Message:
    context = details.get("ctx", {})
    if isinstance(cause := context.get("error"), KinetabError):
        return cause.message
    if details["type"] == "literal_error":
        try:
            choices = re.findall(r"'([^']*)'", context["expected"])
            require_known(str(details["loc"][-1]), str(details["input"]), choices)
        except KinetabError as error:
            return error.message
    if details["type"] == "dict_type" or context.get("class") == "Mapping":
        return Message("must be a table")
    return Message(details["msg"].replace("Input should", "must"))
