"""Array maths with no I/O: classifiers, selectors, folds and metrics."""
