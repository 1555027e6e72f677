"""Compiles dispatches to PTX, through LLVM. The operators are those of `backends.llvm`."""
