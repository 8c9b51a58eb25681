"""Releases: their sdists, versions, parts and verification."""
