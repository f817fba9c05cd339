"""`wb.align`: new prompts for a judge, and the test of the best."""
