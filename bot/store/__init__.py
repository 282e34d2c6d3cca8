"""The kernel's tables. Most modules are one table each: plain functions that run inside a transaction."""
