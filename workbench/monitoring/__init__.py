"""Production traffic: recording it, sampling it, and watching how it scores."""
