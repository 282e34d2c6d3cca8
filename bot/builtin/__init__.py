"""The features that may use the kernel's private parts, because their job is to manage the kernel's own data."""
