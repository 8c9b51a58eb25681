"""Installing finished wheels, importing their modules and running their suites."""
