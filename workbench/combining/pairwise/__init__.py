"""Which of two runs gives the better replies, by a judge and by people."""
