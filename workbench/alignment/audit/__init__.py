"""`wb.audit`: probes and tests of leniency."""
