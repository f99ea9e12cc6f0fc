"""Primal-dual path following, shared by the interior-point solver and the tie-break.

`rows` lists what a problem asks of X, `cones` holds the geometry, `newton` linearises the optimality conditions, and
`systems` solves them, with the dual step first or the primal step first, through `normal_equations`.
"""
