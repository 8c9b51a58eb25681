from cuda.bindings cimport cydriver

value = cydriver.CUDA_VERSION, sizeof(cydriver.CUlaunchAttributeValue)
