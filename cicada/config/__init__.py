"""This node's configuration. The agent loads it every minute, so its imports stay light."""

from cicada.config.loading import Config, NodeConfig, load_config, load_node_config
from cicada.config.search import find_config, user_config_path

__all__ = [
    "Config",
    "NodeConfig",
    "find_config",
    "load_config",
    "load_node_config",
    "user_config_path",
]
