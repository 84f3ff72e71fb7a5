"""Using a fitted model. Start at `predictor.py`.

Once a model: `planes` and `packing` arrange its trees, and `feature_plan` says how to make the codes that they test.
For each tile of rows: `coding` makes the planes, `scoring` sums the trees, and `prediction` applies offset and link.
`buffers` spares small batches the setting up, and `shap/` explains rows from the same planes.
"""
