"""The nested Laplace approximation of a hierarchy, on arrays.

The parameters are split into a few outer ones, such as group-level standard deviations, and many
inner ones, such as the effects. Given the outer parameters, the inner ones are approximated by the
normal distribution at their mode. That also gives the outer parameters' marginal density.
"""
