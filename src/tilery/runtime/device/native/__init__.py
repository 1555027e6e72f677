"""The part of the run-time library that GPU kernels need, in the language of `abi.native.language`.

It does what is usual with no Python. What is rare, or must wait for the device anyway, it leaves to
the package above, which works on the same records.
"""
