#!/bin/sh
# Runs a program for CMake or Meson in a cross build. The build's Python is this machine's.

case ${1##*/} in
  python | python3*) exec "$@" ;;
esac
if [ -n "$WHEELWELD_QEMU" ]; then
  exec "$WHEELWELD_QEMU" -E "LD_LIBRARY_PATH=$WHEELWELD_QEMU_LIBRARIES" "$@"
fi
# CMake would take a failure for the program's answer, and go on.
echo "wheelweld: error: the build runs $1, which needs QEMU" >>"/proc/$PPID/fd/2"
kill "$PPID"
