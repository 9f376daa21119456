"""Offers to frameworks, made from the same books as jobs are placed from."""
