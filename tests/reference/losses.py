"""Scores are [row][output]. Class labels are 0, 1, 2, ..."""

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax


def start(loss, y, weights):
    if loss == "squared_error":
        return np.array([np.average(y, weights=weights)])
    logs = np.log(np.bincount(y, weights) / weights.sum())
    return logs[1:] - logs[0] if len(logs) == 2 else logs


def probabilities(scores):
    return expit(np.hstack([-scores, scores])) if scores.shape[1] == 1 else softmax(scores, axis=1)


def derivatives(loss, scores, y):
    """The gradients and the hessians."""
    if loss == "squared_error":
        return scores - y[:, None], np.ones_like(scores)
    p = probabilities(scores)
    rest = p @ (1 - np.eye(p.shape[1]))  # 1 - p, without cancellation
    gradients = np.where(y[:, None] == np.arange(p.shape[1]), -rest, p)
    return gradients[:, -scores.shape[1] :], (p * rest)[:, -scores.shape[1] :]


def mean_loss(loss, scores, y, weights=None):
    scores = scores.reshape(len(y), -1)
    if loss == "squared_error":
        return np.average((scores[:, 0] - y) ** 2, weights=weights)
    logs = log_expit(np.hstack([-scores, scores])) if scores.shape[1] == 1 else log_softmax(scores, axis=1)
    return -np.average(logs[np.arange(len(y)), y], weights=weights)
