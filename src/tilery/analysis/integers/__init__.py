"""Answers questions about integer expressions. Each question has one module.

| Question                                              | Module                        |
|-------------------------------------------------------|-------------------------------|
| What is the value of an operation on constants?       | `constants`                   |
| Are two indices equal, and how do they differ?        | `linear`, the normal form     |
| What is an index divided by a row's length?           | `polynomials`, on that form   |
| Does a comparison hold here? What is a value's range? | `bounds`                      |
| What are an index's ends, as run-time expressions?    | `boxes`                       |
| May isl take an expression for exact?                 | `affine`                      |
| Do checks pass for all small parameters?              | `small_inputs`                |

`inequalities` is the prover behind `bounds`, and `counters` gives it the ranges of cells.
"""
