"""Work that spans both stages: pipelines, predictions for new images and the demo."""
