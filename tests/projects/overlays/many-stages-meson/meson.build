project('demo', 'c')
python = import('python').find_installation(pure: false)
tool = [python, files('tool.py')]

configured = import('fs').read('configured.txt').strip()
add_project_arguments('-Dfrom_archive=from_' + configured, language: 'c')

generated = custom_target(
  input: 'generated.txt', output: 'generated.h', command: [tool, 'header', '@INPUT@', '@OUTPUT@'],
)
archive = static_library('archive', 'archive.c', pic: true)
module = python.extension_module(
  'module', 'demo/module.c', generated, link_with: archive, install: true, subdir: 'demo',
)
custom_target(
  input: module, output: 'digest.txt', command: [tool, 'digest', '@INPUT@', '@OUTPUT@'],
  install: true, install_dir: python.get_install_dir() / 'demo',
)
python.install_sources('demo/__init__.py', subdir: 'demo')
