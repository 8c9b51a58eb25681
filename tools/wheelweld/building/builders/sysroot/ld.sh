#!/bin/sh
# A cross compiler's linker, which searches the folders that a native gcc takes from LIBRARY_PATH.

set -f
IFS=:
for folder in $WHEELWELD_LIBRARY_PATH; do
  set -- "$@" ${folder:+"-L$folder"}
done
exec "$(readlink -f "$0").bfd" "$@"
