project('demo', 'c')
python = import('python').find_installation(pure: false)

flags = []
foreach folder : ['.', 'deps', '../common', '../vendor']
  flags += '-I' + meson.current_source_dir() / folder
endforeach
flags += run_command('sh', '-c', 'printf %s "-I$OUTSIDE"', check: true).stdout()
globbed = 'ls *.c deps/*.c ../common/*.c ../vendor/*.c'
sources = run_command('sh', '-c', globbed, check: false).stdout().split()
generated = custom_target(
  output: 'generated.h',
  command: [python, files('generate.py'), '@OUTPUT@'],
)
python.extension_module('demo', sources, generated, c_args: flags, install: true)
