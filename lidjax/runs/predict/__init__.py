"""Reads a trained run back from its work folder, and applies it to data."""
