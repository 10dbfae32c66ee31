"""What a study predicts: classes, findings or a number. One task per file, named in `tasks.posing`."""
