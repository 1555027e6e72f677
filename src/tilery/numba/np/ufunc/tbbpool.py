"""Libraries import this to learn that threads and forked children may all call parallel kernels.

That holds for Tilery's own pool, which is its only threading layer.
"""
