from .agent_lab_panel import agent_lab as agent_lab
from .agreement_panel import agreement as agreement
from .judge_lab_panel import judge_lab as judge_lab
from .label_panel import label as label
from .notes_panel import notes as notes
from .results_panel import results as results
from .review_cases_panel import review_cases as review_cases
