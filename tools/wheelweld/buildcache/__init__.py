"""The optional cache around a build. Start at `builder.local_builder`.

It has three levels, and a build takes the first that holds:

1. Nothing that the last build read has changed (`build_record`), and its wheel is used again.
2. Only the text of source files has changed (`patching`). The steps that the edit reaches run
   again, and their results go into the last wheel.
3. The build backend runs, and each of its steps is looked up in the store (`buildhooks.store`).

Only the backend's wheel is cached. The flow's guards, the stamp and the merge run each time.
"""
