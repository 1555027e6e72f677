"""What `jit` does with a function that does not compile whole.

`outline` finds the loops and runs of array statements that may compile. `residual` rewrites the
function so that it offers each of them to a `region`, and runs the original statements if that
declines. A region finds its inputs (`paths`, `places`), and runs the `variant` that suits them:
a kernel that `extract` has made of the statements.
"""
