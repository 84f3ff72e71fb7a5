"""The three orders of growth, and the step that they share."""
