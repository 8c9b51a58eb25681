project('demo', 'c')
python = import('python').find_installation(pure: false)
python.extension_module('demo', 'demo.c', install: true)
