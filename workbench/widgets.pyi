from workbench_widgets import *  # noqa: F403
