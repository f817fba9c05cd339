"""Which of two runs gives the better replies, by a judge and by people."""

from workbench.combining.pairwise.pairs import pairwise as pairwise
from workbench.combining.pairwise.rates import win_rates as win_rates
