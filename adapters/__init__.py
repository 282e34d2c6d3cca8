"""Platforms and front ends. They are found through entry points, so `bot` never imports them."""
