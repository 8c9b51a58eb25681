"""How a process tells the supervisor what its next calls are for: by looking for a made-up path.

A marker holds for the thread that sent it, and for the threads and processes that it starts.
"""

PREFIX = "/dev/null/wheelweld "

RUN = "run"  # with the settings: this process is the root of one run of a backend or a task
STEP = "step"  # what follows is one step's
EXPLAINED = "explained"  # a hook logs what becomes of the build's own files in what follows
IGNORED = "ignored"  # what follows is the hooks' own work
UNSEEN = "unseen"  # the same, and the mirror brings no file for it
END = "end"  # of the last of those four. For a step, with the file that gets its observation
RUNS_A_STEP = "runs_a_step"  # or packs the wheel. So this process and its parents are no command
