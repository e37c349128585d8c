"""The registry of training methods.

A method is a module of `kinetab.training.states` or `kinetab.training.gestures` that defines `METHOD`, a `MethodSpec`.
The registry discovers it, and it is then available to `train`, the command line, `kinetab.toml` and `search`:

    class ForestSettings(MethodSettings):
        trees: int = Field(20, ge=1, le=200, description="the number of trees")

    def fit_layer(task: LayerTask[ForestSettings]) -> Layer: ...

    METHOD = MethodSpec(
        name="forest",
        kind="states",
        summary="a random forest on window features",
        settings_type=ForestSettings,
        fit_layer=fit_layer,
        search_settings=({"trees": 50},),
    )
"""

import importlib
import json
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from kinetab.errors import KinetabError, require_known
from kinetab.model.layers import Layer
from kinetab.training.settings import MethodSettings
from kinetab.training.task import LayerTask
from kinetab.validation import validate_parameters

type MethodKind = Literal["states", "gestures"]

DEFAULT_METHOD = "crf"
METHOD_PACKAGES = ("kinetab.training.states", "kinetab.training.gestures")


@dataclass(frozen=True, kw_only=True)
class MethodSpec[SettingsT: MethodSettings]:
    """A training method: its name, its settings, and the function that trains a layer."""

    name: str
    kind: MethodKind  # the kind of layer that `fit_layer` returns
    summary: str  # one line, shown by `kinetab train --list-methods`
    settings_type: type[SettingsT]
    fit_layer: Callable[[LayerTask[SettingsT]], Layer]
    search_settings: tuple[Mapping[str, Any], ...] = ()  # what `search` tries after the defaults, in this order

    def accepts_settings(self, values: Mapping[str, Any]) -> bool:
        try:
            self.parse_settings(values)
        except KinetabError:
            return False
        return True

    def parse_settings(self, values: Mapping[str, Any]) -> SettingsT:
        """Validate a user's settings. A value of None selects the default."""
        for name in values:
            require_known(f"setting of {self.name}", name, self.settings_type.model_fields)
        return validate_parameters(
            self.settings_type, {name: value for name, value in values.items() if value is not None}
        )


_methods_by_name: dict[str, MethodSpec[Any]] = {}  # the methods that `get_method` has discovered so far


def iter_methods() -> Iterator[MethodSpec[Any]]:
    """Yield every method. A module is imported only when the iteration reaches it."""
    for package in map(importlib.import_module, METHOD_PACKAGES):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if isinstance(method := getattr(importlib.import_module(module.name), "METHOD", None), MethodSpec):
                yield method


def get_method(name: str, other_names: Iterable[str] = ()) -> MethodSpec[Any]:
    """Return the method called `name`, or raise a `KinetabError` that suggests the nearest name.

    `other_names` are valid names that the caller handles itself. They may be suggested too.
    """
    if name not in _methods_by_name:
        for method in iter_methods():
            _methods_by_name[method.name] = method
            if method.name == name:
                break
        require_known("method", name, [*_methods_by_name, *other_names])
    return _methods_by_name[name]


def format_methods() -> Iterator[str]:
    """Yield the lines of a reference of every method and its settings."""
    for method in iter_methods():
        yield f"{method.name} ({method.kind}): {method.summary}"
        for name, field in method.settings_type.model_fields.items():
            choices = f": {', '.join(get_args(field.annotation))}" if get_origin(field.annotation) is Literal else ""
            default = "" if field.default is None else f" (default: {json.dumps(field.default, default=str)})"
            yield f"  {name:<12} {field.description or ''}{choices}{default}"
