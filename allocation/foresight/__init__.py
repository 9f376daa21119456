"""What would happen: changes, remedies and the passing of time, tried on a copy of the books with the real cycle."""
