"""The last stage: writing a wheel."""
