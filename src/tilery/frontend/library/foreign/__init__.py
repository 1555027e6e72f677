"""Code and memory from outside: C functions, pointers, and snippets of LLVM."""
