"""The metrics of each kind of prediction, on all the test rows and under resampling."""
