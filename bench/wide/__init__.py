"""The parts of the wide benchmark of fitting: its data, its jobs, and how a job's rival is found.

To work on one job from a script:

    from bench.wide.jobs import load

    case = load("depth10")                 # or load("covertype", Options(data=Path(FOLDER), scale=0.1))
    case.task.X, case.task.y               # the data and settings; `case.X_test` and `case.y_test` too
    fit = case.fitter("fastgb")            # or a name in `case.peers`, such as "hessboost quantised"
    case.loss(fit())                       # `fit()` is what the benchmark times
    case.fitter("fastgb", n_threads=1, n_rounds=10)
"""
