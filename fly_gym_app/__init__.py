"""The `fly-gym` command: data, videos, and a local page for watching and playing."""
