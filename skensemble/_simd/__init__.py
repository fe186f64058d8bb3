"""What kernels are made of: the compiler, vectors and the team of threads."""
