"""Writing test cases with a model, and verifying each one."""
