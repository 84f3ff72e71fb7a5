"""What a shared tree does with the derivatives of all outputs, [output][row]."""

import numpy as np


def softmax_derivatives(scores, y):
    """The hessians and the gradients, from scores [row][output]."""
    p = np.exp(scores.T) / np.exp(scores.T).sum(axis=0)
    return p * (1 - p), p - (y == np.arange(len(p))[:, None])


def project(hessians, gradients, direction):
    """[row][hessian, gradient] along a direction of length 1."""
    return np.column_stack([direction**2 @ hessians, direction @ gradients])


def steps(hessians, gradients, l1, l2):
    """[output]: the Newton steps of a leaf of these rows, which are at most 1 under the log loss."""
    total = gradients.sum(axis=1)
    return np.clip(-np.sign(total) * np.maximum(np.abs(total) - l1, 0) / (hessians.sum(axis=1) + l2), -1, 1)
