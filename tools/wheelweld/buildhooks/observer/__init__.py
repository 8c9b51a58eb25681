"""Observing a build from the operating system: each path that any of its processes uses.

The build backend's process forks a supervisor, which follows it and its descendants with ptrace.
`client` is the side in the build, and the other modules are the supervisor's.
"""
