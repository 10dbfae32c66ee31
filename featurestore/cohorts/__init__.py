"""The rows that a study works on, their groups and their folds; both stages share them."""
