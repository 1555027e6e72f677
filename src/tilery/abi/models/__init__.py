"""One file for each type of value. A new file here is found without being named anywhere else.

A cached call imports these files, so they must not import the compiler.
"""
