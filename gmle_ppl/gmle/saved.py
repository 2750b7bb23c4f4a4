"""A solved GMLE as datasets. Loading evaluates the likelihood again, and fits nothing."""

import json

from gmle_ppl.data.grid import Grid
from gmle_ppl.data.sample import Sample
from gmle_ppl.fit import Groups
from gmle_ppl.gmle.layout import Layout
from gmle_ppl.gmle.methods import Solved
from gmle_ppl.gmle.space import ParameterSpace
from gmle_ppl.regression.saved import link_from_dataset, link_to_dataset
from gmle_ppl.regression.shifts import Regression


def to_groups(solved: Solved) -> Groups:
    """Return the weights and atoms along "atom", each axis's nodes, and the two links."""
    import xarray as xr

    grid, regression = solved.layout.grid, solved.space.regression
    variables = {name: ("atom", values) for name, values in grid.atoms.items()}
    variables |= {f"{name}_node": (f"{name}_nodes", nodes) for name, nodes in grid.axes.items()}
    details = {
        "method": solved.method,
        "points": solved.space.points,
        "settled": solved.settled,
        "usual": solved.usual,
        "axes": list(grid.axes),
        "parameters": list(grid.atoms),
    }
    variables["weight"] = "atom", solved.weights
    groups = {"/": xr.Dataset(variables, attrs={"details": json.dumps(details)})}
    if regression is not None:
        groups["/response"] = link_to_dataset(regression.response)
        groups["/outcome"] = link_to_dataset(regression.outcome)
    return groups


def from_groups(sample: Sample, groups: Groups) -> Solved:
    """Invert `to_groups`."""
    root, regression = groups["/"], None
    details = json.loads(root.attrs["details"])
    if "/outcome" in groups:
        links = (link_from_dataset(groups[name]) for name in ("/response", "/outcome"))
        regression = Regression(sample, *links)
    space = ParameterSpace(sample, regression, details["points"])
    grid = Grid(
        {name: root[f"{name}_node"].values for name in details["axes"]},
        {name: root[name].values for name in details["parameters"]},
    )
    layout, weights = Layout(sample, space.pools[0], grid), root["weight"].values
    solved = Solved(details["method"], space, layout, weights, details["settled"], details["usual"])
    if solved.usual:
        sample.memo[f"default {space.points}"] = solved
    return solved
