from base cimport cuda
value = [AT_BUILD, cuda.major(), cuda.number()]
