"""`python -m fastgb demo`: a fit and its report, on the breast cancer table that ships with scikit-learn."""

import time

from fastgb.booster import Booster


def run() -> None:
    """Train with early stopping, evaluate and report on a real table."""
    from sklearn import datasets, metrics, model_selection

    cancer = datasets.load_breast_cancer(as_frame=True)
    labels = cancer.target_names[cancer.target]
    X, X_test, y, y_test = model_selection.train_test_split(cancer.data, labels, stratify=labels, random_state=0)
    print(f"Breast Cancer Wisconsin: {len(X)} rows to train on, {len(X_test)} to test on, {X.shape[1]} columns.")

    model = Booster(loss="log_loss").fit(X, y)  # keeps compiling out of the time shown
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    print(f"Fitted in {seconds:.2f} s. Early stopping ran {len(model.history_)} rounds and kept {model.n_rounds_}.")

    probabilities = model.predict_proba(X_test)
    print(f"\nTest log loss  {metrics.log_loss(y_test, probabilities):.4f}")
    print(f"Test ROC AUC   {metrics.roc_auc_score(y_test, probabilities[:, 1]):.4f}\n")
    print(metrics.classification_report(y_test, model.predict(X_test), digits=3))

    print("Columns with the largest share of the gain:")
    ranking = sorted(zip(model.feature_importances_, model.feature_names_in_, strict=True), reverse=True)
    for share, name in ranking[:5]:
        print(f"  {share:6.1%}  {name}")
