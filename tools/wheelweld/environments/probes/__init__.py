"""Programs that answer one question in JSON, each run as a script in a process of its own."""
