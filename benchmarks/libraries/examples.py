"""A first use of each of seven libraries, of the kind that its documentation opens with.

`python -m benchmarks.libraries.examples NAME FILE` saves the arrays that one returns.
"""

import sys

import numpy as np


def sparse():
    import sparse

    x = np.random.default_rng(0).random((30, 30, 30))
    x[x < 0.9] = 0
    s = sparse.COO(x)
    product = sparse.tensordot(s, s, axes=((0, 1), (1, 2)))
    return (s + s * 2).sum(axis=0).todense(), product.todense(), s[3:9, 2].todense()


def umap_learn():
    import umap
    from sklearn.datasets import load_digits
    from sklearn.manifold import trustworthiness

    digits = load_digits().data[:500]
    model = umap.UMAP(random_state=42).fit(digits)
    # The layout is chaotic and uses `fastmath`, so only its quality can be compared.
    return model.graph_.toarray(), trustworthiness(digits, model.embedding_) > 0.98


def xarray_spatial():
    import xarray as xr
    import xrspatial

    terrain = xr.DataArray(np.zeros((60, 80), np.float32), dims=("y", "x"))
    terrain = xrspatial.generate_terrain(terrain)
    return terrain.data, xrspatial.hillshade(terrain).data, xrspatial.slope(terrain).data


def tslearn():
    from tslearn.metrics import dtw
    from tslearn.neighbors import KNeighborsTimeSeriesClassifier
    from tslearn.preprocessing import TimeSeriesScalerMinMax
    from tslearn.utils import to_time_series_dataset

    series = to_time_series_dataset([[1, 3, 4, 2], [1, 2, 4, 2], [1, 2, 4, 2, 2]])
    scaled = TimeSeriesScalerMinMax().fit_transform(series)
    classifier = KNeighborsTimeSeriesClassifier(n_neighbors=1).fit(scaled, [0, 1, 1])
    return classifier.predict(scaled), dtw(scaled[0], scaled[2])


def ranx():
    from ranx import Qrels, Run, evaluate

    relevant = Qrels({"first": {"a": 4, "c": 2}, "second": {"b": 3, "e": 1}})
    run = Run({"first": {"a": 0.7, "b": 0.9, "c": 0.2}, "second": {"b": 0.8, "d": 0.5, "e": 0.1}})
    return evaluate(relevant, run, "ndcg@5"), *evaluate(relevant, run, ["map@5", "mrr"]).values()


def numpy_groupies():
    import numpy_groupies

    groups, values = np.array([3, 0, 0, 1, 0, 3, 5, 5, 0, 4]), np.linspace(-4, 9, 10)
    return [numpy_groupies.aggregate(groups, values, func=f) for f in ("sum", "max", "std")]


def datashader():
    import datashader
    import pandas as pd

    points = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 2)), columns=["x", "y"])
    counts = datashader.Canvas(plot_width=60, plot_height=40).points(points, "x", "y")
    return counts.data, datashader.transfer_functions.shade(counts).data


if __name__ == "__main__":
    name, file = sys.argv[1:]
    np.savez(file, *globals()[name]())
