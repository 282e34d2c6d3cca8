"""The HTTP server: its token guard, the chat API and the console's files. It mounts features' routes."""
