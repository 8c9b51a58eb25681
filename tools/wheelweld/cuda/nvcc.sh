#!/bin/sh
# nvcc, with wheelweld's architectures and host compiler for a call that names none.
# nvcc's own NVCC_APPEND_FLAGS would add them to every call, against the project's choice.

architectures=$WHEELWELD_NVCC_ARCHITECTURES
host=$WHEELWELD_NVCC_HOST

set -f
for argument in "$@" $NVCC_PREPEND_FLAGS $NVCC_APPEND_FLAGS; do
  case $argument in
    # The argument after one of these is a file of more arguments.
    -optf | --options-file) in_file=next; continue ;;
    -optf=* | --options-file=*) argument=${argument#*=} in_file=next ;;
    @*) argument=${argument#@} in_file=next ;;
  esac
  [ -n "$in_file" ] && [ -f "$argument" ] && argument=$(tr '"\t\r\n' '    ' <"$argument")
  in_file=
  case " $argument " in
    *" -"arch[\ =]* | *" -"gencode[\ =]* | *" -"code[\ =]* | *" --"gpu-architecture[\ =]* | \
      *" --"generate-code[\ =]* | *" --"gpu-code[\ =]*) architectures= ;;
    # These make one file for one architecture, and nvcc refuses several.
    *" -"E\ * | *" -"ptx\ * | *" -"cubin\ * | *" -"optix-ir\ * | *" -"ltoir\ * | \
      *" --"preprocess\ * | *" --"ptx\ * | *" --"cubin\ * | *" --"optix-ir\ * | \
      *" --"ltoir\ *) architectures= ;;
    # CMake finds out what nvcc does by default, and then names the architectures itself.
    *CMakeCUDACompilerId*) architectures= ;;
  esac
  case " $argument " in
    *" -"ccbin[\ =]* | *" --"compiler-bindir[\ =]*) host= ;;
  esac
done

nvcc=$(readlink -f "$0").real
[ -L "$nvcc" ] && nvcc=$(readlink "$nvcc") # it finds the rest of its toolkit from its own path
# The launcher makes the call a step of the build, to be counted and cached.
# shellcheck disable=SC2086 # $architectures is several arguments
exec ${_WHEELWELD_LAUNCHER:+"$_WHEELWELD_LAUNCHER"} "$nvcc" ${host:+-ccbin "$host"} $architectures "$@"
