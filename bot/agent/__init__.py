"""One turn: model steps and tool calls. It knows no platform and no feature."""
