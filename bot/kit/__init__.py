"""Public helpers for features and adapters. None of them knows a feature."""
