"""Naming the change that broke a job."""
