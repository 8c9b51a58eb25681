"""A job of the test matrix: the flow above, with the torch, toolkit and GPU that the job names."""
