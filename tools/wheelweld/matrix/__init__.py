"""Planning the test matrix: from a declaration of axes and rules to jobs."""
