#!/bin/sh
# nvcc, with wheelweld's architectures and host compiler for a call that names none.
# nvcc's own NVCC_APPEND_FLAGS would add them to every call, against the project's choice.
# It also leaves the package's own headers ahead of the toolkit's.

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

# CMake gives the toolkit's folders with -isystem, which may put them ahead of the package's own
# copy of a header. They are searched last in any case, so they are taken out here.
# shellcheck disable=SC3013 # every sh of Linux has -ef
is_toolkit() { [ "$1" -ef "${nvcc%/*}/../include" ] || [ "$1" -ef "${nvcc%/*}/../include/cccl" ]; }
IFS='
'
option=
for argument do
  shift
  case $option$argument in
    --options-file) option=$argument; continue ;;
    --options-file*/includes_CUDA.rsp) # where its Makefiles have them
      option=
      # shellcheck disable=SC2046 # one argument a line
      set -- "$@" $(xargs -r printf '%s\n' <"$argument") ;;
    *) set -- "$@" ${option:+"$option"} "$argument"; option= ;;
  esac
done
unset IFS
for argument do
  shift
  if [ -n "$option" ]; then
    is_toolkit "$argument" || set -- "$@" "$option" "$argument"
    option=
    continue
  fi
  case $argument in
    -isystem) option=$argument ;;
    -isystem=*) is_toolkit "${argument#*=}" || set -- "$@" "$argument" ;;
    *) set -- "$@" "$argument" ;;
  esac
done

[ -L "$nvcc" ] && nvcc=$(readlink "$nvcc") # it finds the rest of its toolkit from its own path
# The launcher makes the call a step of the build, to be counted and cached.
# shellcheck disable=SC2086 # $architectures is several arguments
exec ${_WHEELWELD_LAUNCHER:+"$_WHEELWELD_LAUNCHER"} "$nvcc" ${host:+-ccbin "$host"} $architectures "$@"
