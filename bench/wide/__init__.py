"""The parts of the wide benchmark of fitting: its data, its jobs, and the screening of peers.

To work on one job from a script:

    from bench.wide.jobs import load

    case = load("depth14")                 # or load("covertype", Options(data=Path(FOLDER), scale=0.1))
    case.task.X, case.task.y               # the data and settings; `case.X_test` and `case.y_test` too
    fit = case.fitter("fastgb depthwise")  # or another name in `case.entrants`, such as "hessboost quantised"
    case.curve(fit()).best                 # the test loss; `fit()` is what the benchmark times
    case.fitter("fastgb depthwise", n_threads=1, n_rounds=10)
"""
