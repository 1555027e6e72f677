"""The run-time library: machine-level code in Python's syntax, which Python never runs.

`backends.llvm.library` compiles every function here, so that no C compiler is needed.
`abi.native.language` says what they may contain.
"""
