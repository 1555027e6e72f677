from tests.gpu.cuda_double import library

print(library().parent)
