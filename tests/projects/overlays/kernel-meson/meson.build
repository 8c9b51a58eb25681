project('demo', 'c', 'cpp', 'cuda')
import('python').find_installation(pure: false).extension_module(
  'demo', 'demo.c', 'kernel.cu', dependencies: dependency('cuda'), install: true,
)
