#!/bin/sh
# The gcc that was fetched for nvcc compiles, and the machine's own still links. So the wheel gets
# no path into the cache, and the libraries of the machine are found as they always were.
# This script only passes its arguments on, which the steps rely on.

for argument in "$@"; do
  case $argument in
    -c | -E | -S | -M | -MM | --version | -dumpversion | -dumpfullversion)
      exec "${0%/*}"/bin/*-conda-linux-gnu-g++ "$@" -idirafter /usr/include ;;
  esac
done
exec g++ "$@"
