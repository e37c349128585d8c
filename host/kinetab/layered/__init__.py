"""Models of several layers, described in a `kinetab.toml`. See docs/layers.md."""

lazy from kinetab.layered.config import ModelConfig, read_config
lazy from kinetab.layered.labels import add_model_label_files, resolve_layer_labels
lazy from kinetab.layered.trainer import train_layers

__all__ = ["ModelConfig", "add_model_label_files", "read_config", "resolve_layer_labels", "train_layers"]
