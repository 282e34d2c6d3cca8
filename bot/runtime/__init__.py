"""What runs for months: intake, conversation loops, commands and delivery."""
