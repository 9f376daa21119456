"""The v1 scheduler API."""
