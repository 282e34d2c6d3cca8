"""What the bot can do. Each folder is one feature, on the same interface that an outside package gets."""
