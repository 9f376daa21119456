"""Roles, quotas, reservations and windows as one document: previewed, applied and exported."""
